(asdf:load-system "tenon")

;; A name that neither the checkout nor the system has.
(setf tenon.internal::*file-names* '("libtenon-moved.so"))

(defvar *old* (tenon:tensor 1))

(defvar *negate* (tenon:jit #'tenon:neg))
(funcall *negate* *old*)

;; The save's own collection finds these unreachable, and the new process must not free them.
(loop repeat 100 do (tenon:tensor 1))

(defun main ()
  (sb-ext:gc)
  (handler-case (let ((cpu (tenon:backend :cpu)))
                  (format t "~D from ~A, on ~D CPU~%"
                          (ctp:to-array (ctp:add (ctp:tensor (ctp:find-backend :cpu) 1)
                                                 (ctp:tensor cpu 2)))
                          (tenon:load-library)
                          (count :cpu (ctp:available-backends) :key #'ctp:device-type))
                  (format t "The jit gives ~D~%" (tenon:item (funcall *negate* (tenon:tensor 5))))
                  (tenon:add *old* 1))
    (tenon:error (condition)
      (format t "~A: ~A~%" (type-of condition) condition))))

(sb-ext:save-lisp-and-die (uiop:getenv "PROGRAM") :executable t :toplevel #'main)
