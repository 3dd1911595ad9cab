;;;; Compiles every system afresh, fails on any warning from them, and runs their tests.

;; The work is in libtenon, so optimising ECL's C would only slow the run.
#+ecl (require :cmp)
#+ecl (setf c:*user-cc-flags* "-O0 -g0")

(defparameter *libraries* '("alexandria" "babel" "bordeaux-threads" "cffi" "fiveam"
                            "trivial-garbage" "yason"))

(defparameter *tested* '("cl-tensor-protocol" "tenon" "cl-tensor-backend-cuda"
                         "cl-tensor-backend-hip" "cl-tensor-backend-mlx"))

(defparameter *compiled*
  (append '("cl-tensor-protocol" "cl-tensor-protocol-conformance" "tenon" "tenon-examples"
            "tenon/test-support")
          (cddr *tested*)
          (loop for system in *tested* collect (format nil "~A/test" system)))
  "Each after those that it depends on.")

;; Their warnings are not ours to mend.
(handler-bind ((warning #'muffle-warning))
  (let ((*error-output* (make-broadcast-stream)))
    (mapc #'asdf:load-system *libraries*)))

;; Debian's trivial-backtrace lacks a file that it lists, so ASDF would build it again at each step.
(asdf:register-immutable-system "fiveam")

(let ((warnings '()))
  (handler-bind ((warning (lambda (warning)
                            ;; SBCL hides these: a macro is defined on compiling and on loading.
                            (unless (typep warning #+sbcl sb-ext:*muffled-warnings* #-sbcl nil)
                              (push warning warnings)))))
    (dolist (system *compiled*)
      (asdf:load-system system :force (list system))))
  (when warnings
    (error "There were warnings:~{~%  ~A~}" (reverse warnings))))

(mapc #'asdf:test-system *tested*)
