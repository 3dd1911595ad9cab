;;;; Saves an SBCL that runs one GPU backend's tests, and so its conformance tiers: `lisp cuda`.

(let ((*error-output* (make-broadcast-stream)))
  (asdf:load-system "fiveam"))
(asdf:register-immutable-system "fiveam")
(asdf:load-system "cl-tensor-backend-cuda/test")
(asdf:load-system "cl-tensor-backend-hip/test")

(defun main ()
  (sb-ext:disable-debugger)
  (uiop:call-image-restore-hook)
  (let ((device (intern (string-upcase (second sb-ext:*posix-argv*)) :keyword)))
    ;; An error, where the suite would skip.
    (print (tenon:backend device))
    (tenon.test-support:run-suite device)))

(sb-ext:save-lisp-and-die (uiop:getenv "PROGRAM")
                          :executable t :toplevel #'main :save-runtime-options t
                          :compression (and (find :sb-core-compression *features*) 1))
