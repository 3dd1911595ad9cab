;;;; Evaluates the files that standard input names. Those in one folder share a package. Beside each
;;;; it writes a .result, with a NUL between its parts: where each form ends and its value, then what
;;;; was printed, then any error.

(let ((*error-output* (make-broadcast-stream)))
  (asdf:load-system "tenon"))

(defun evaluate-forms (text result)
  (loop with start = 0
        do (multiple-value-bind (form end)
               (read-from-string text nil text :start start :preserve-whitespace t)
             (when (eq form text)
               (return))
             (format result "~D~C~S~C" end #\Nul (eval form) #\Nul)
             (setf start end))))

(defun evaluate-file (path)
  (let* ((folder (uiop:pathname-directory-pathname path))
         (*package* (or (find-package (namestring folder))
                        (make-package (namestring folder) :use '(#:cl))))
         (*standard-output* (make-string-output-stream))
         (*print-pretty* nil))
    (with-open-file (result (make-pathname :type "result" :defaults path)
                            :direction :output :external-format :utf-8)
      (let ((failure (handler-case (uiop:with-current-directory (folder)
                                     (evaluate-forms (uiop:read-file-string path) result))
                       (error (condition) condition))))
        (format result "~A~C~@[Error: ~A~]" (get-output-stream-string *standard-output*) #\Nul
                failure)))))

(dolist (line (uiop:slurp-stream-lines *standard-input*))
  (evaluate-file (uiop:parse-native-namestring line)))
