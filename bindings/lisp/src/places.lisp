;;;; Targets of writes. A copy that is made inside the target's own form has no other name, so a
;;;; write to it would be lost. Only the form shows that, so these macros look at it, and arrange
;;;; for an ARGUMENT-ERROR in place of the write.

(in-package #:tenon.internal)

(declaim (notinline refuse-lost-write))
(defun refuse-lost-write (operator &optional make-target)
  (when make-target
    (funcall make-target))
  (fail 'tenon:argument-error "the target is a copy made by ~S, so the write would be lost; write ~
                               to a view, use SCATTER, or name the copy" operator))

(defun reshape-in-place (x shape &key copy)
  (let ((result (tenon:reshape x shape)))
    ;; A copy is contiguous, and a view is so only if X is.
    (when (or copy (and (not (tenon:contiguous-p x)) (tenon:contiguous-p result)))
      (refuse-lost-write 'tenon:reshape))
    result))

(defparameter *protocol-copies* '(ctp:copy ctp:as-dtype ctp:add ctp:mul ctp:mm))

(defparameter *constructors*
  '(tenon:tensor tenon:zeros tenon:ones tenon:full tenon:arange tenon:eye tenon:uniform tenon:normal))

(defun op-p (symbol)
  (and (symbolp symbol)
       (eq (symbol-package symbol) (find-package '#:tenon))
       (fboundp symbol)
       (not (macro-function symbol))))

(defun checked-target (form &key returned)
  "FORM, changed to signal if it gives a copy or a view of one. Where the target is RETURNED, a new
tensor of zeros or the like is not lost, and may be one."
  (destructuring-bind (&optional operator &rest arguments) (and (a:proper-list-p form) form)
    (flet ((through (function)
             `(,function ,(checked-target (first arguments) :returned returned) ,@(rest arguments))))
      (case (and arguments operator)
        ((tenon:reshape ctp:reshape) (through 'reshape-in-place))
        ((tenon:view tenon:slice tenon:select tenon:squeeze tenon:unsqueeze tenon:transpose
          tenon:diagonal tenon:broadcast tenon:reinterpret ctp:slice ctp:transpose)
         (through operator))
        ((nil tenon:keep tenon:assign tenon:from-dlpack tenon:declare-constant) form)
        (t (if (and (or (op-p operator) (member operator *protocol-copies*))
                    (not (intersection '(:into :values-into) arguments))
                    (not (and returned (member operator *constructors*))))
               `(refuse-lost-write ',operator (lambda () ,form))
               form))))))

(defun expand-place (accessor x subscripts)
  (let ((variables (a:make-gensym-list (1+ (length subscripts))))
        (value (gensym "VALUE")))
    (values variables (cons (checked-target x) subscripts) (list value)
            `(funcall #'(setf ,accessor) ,value ,@variables)
            `(,accessor ,@variables))))

;; SBCL warns where a place has both a function and an expander, and APPLY needs the function.
(handler-bind ((style-warning #'muffle-warning))
  (define-setf-expander tenon:view (x &rest subscripts) (expand-place 'tenon:view x subscripts))
  (define-setf-expander tenon:ref (x &rest subscripts) (expand-place 'tenon:ref x subscripts)))

(defun check-targets (call environment)
  "The compiler macro of every op."
  (declare (ignore environment))
  (let ((checked (loop for previous in (cons nil call)
                       for argument in call
                       for position from 0
                       collect (if (or (member previous '(:into :values-into :indices-into))
                                       (and (eq (first call) 'tenon:assign) (= position 2)))
                                   (checked-target argument :returned t)
                                   argument))))
    (if (every #'equal checked call) call checked)))

(do-external-symbols (symbol '#:tenon)
  (when (op-p symbol)
    (setf (compiler-macro-function symbol) #'check-targets)))
