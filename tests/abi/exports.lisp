;;;; Prints a line for each thing that the public packages export, for baseline.py. SBCL only.

(require :sb-introspect)

(defparameter *systems* '("cl-tensor-protocol" "cl-tensor-protocol-conformance" "tenon"
                          "cl-tensor-backend-cuda" "cl-tensor-backend-hip" "cl-tensor-backend-mlx")
  "Each has a package of its own name.")

(let ((*standard-output* (make-broadcast-stream))
      (*error-output* (make-broadcast-stream)))
  (mapc #'asdf:load-system *systems*))

(defun full-name (symbol)
  (format nil "~A:~A" (package-name (symbol-package symbol)) symbol))

(defun public-p (symbol)
  (and (eq :external (nth-value 1 (find-symbol (string symbol) (symbol-package symbol))))
       (member (package-name (symbol-package symbol)) (cons "common-lisp" *systems*)
               :test #'string-equal)))

(defun parameter (parameter)
  "Its name, which for a key is the keyword's, and any default that is a plain value."
  (destructuring-bind (name &optional default &rest rest) (uiop:ensure-list parameter)
    (declare (ignore rest))
    (format nil "~A~@[=~S~]" (first (uiop:ensure-list name))
            (and (typep default '(or number keyword (eql t))) default))))

(defun lambda-list (list)
  (loop with required = t
        for item in list
        until (eq item '&aux)
        when (member item '(&optional &key))
          do (setf required nil)
        collect (if (and required (listp item)) (lambda-list item) (parameter item))))

(defun fact (kind name &optional (value "") &rest arguments)
  (format t "~&fact ~(lisp-~A ~A = ~?~)~%" kind name value arguments))

(defun function-fact (kind name function)
  (fact kind name "(~{~:A~^ ~})" (lambda-list (sb-introspect:function-lambda-list function))))

(defun symbol-facts (name symbol)
  (fact "symbol" name "exported")
  (cond ((macro-function symbol) (function-fact "macro" name symbol))
        ((fboundp symbol) (function-fact "function" name symbol)))
  (when (and (fboundp symbol) (typep (fdefinition symbol) 'generic-function))
    (fact "generic" name "takes methods"))
  (when (fboundp `(setf ,symbol))
    (function-fact "setf" name (fdefinition `(setf ,symbol))))
  (when (sb-int:info :setf :expander symbol)
    (fact "place" name "has an expander"))
  (when (boundp symbol)
    (fact "variable" name "bound"))
  (uiop:if-let (class (find-class symbol nil))
    (progn
      (sb-mop:finalize-inheritance class)
      (dolist (parent (mapcar #'class-name (sb-mop:class-precedence-list class)))
        (when (and (public-p parent) (not (eq parent t)))
          (fact "class" (format nil "~A is ~A" name (full-name parent)) "true"))))))

(let ((*print-pretty* nil))
  (dolist (system *systems*)
    (let ((package (find-package (string-upcase system))))
      (dolist (name (cons system (package-nicknames package)))
        (fact "package" name system))
      (do-external-symbols (symbol package)
        (symbol-facts (format nil "~A:~A" system symbol) symbol)))))
