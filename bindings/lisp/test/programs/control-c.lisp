(asdf:load-system "tenon")

(defun send-control-c-soon ()
  (bt:make-thread (lambda ()
                    (sleep 0.02)
                    (sb-unix:unix-kill (sb-unix:unix-getpid) sb-unix:sigint))))

(let ((x (tenon:ones '(600 600))))
  (format t "interrupted ~D times, and the product is ~A~%"
          (loop repeat 5
                count (handler-case (progn (send-control-c-soon)
                                           (loop (tenon:free (tenon:matmul x x))))
                        (sb-sys:interactive-interrupt () t)))
          (tenon:item (tenon:min (tenon:matmul x x)))))
