;;;; Float traps and interrupts.

(in-package #:tenon.test)

(defmacro with-two-threads (&body body)
  `(unwind-protect (progn (setf (tn:thread-count) 2) ,@body)
     (setf (tn:thread-count) 0)))

(defvar *huge* most-positive-single-float)

(test float-faults-give-ieee-results-and-leave-the-traps-alone
  (with-two-threads
    (is (= 2 (tn:thread-count)))
    (let ((product (tn:matmul (tn:full '(256 256) *infinity*) (tn:zeros '(256 256)))))
      (is (every #'nan-p (elements (tn:to-array product)))))
    (holds 256 (tn:min (tn:matmul (tn:ones '(256 256)) (tn:ones '(256 256))))))
  (is (= *infinity* (tn:item (tn:mul (floats *huge*) 2))))
  (is-true (nan-p (tn:item (tn:add (floats 1) (tn:item (tn:sqrt -1))))))
  (signals floating-point-overflow (setf *huge* (* *huge* *huge*))))

(test interrupts-during-long-calls-leave-everything-working
  (with-two-threads
    (let ((x (tn:ones '(600 600))))
      (dotimes (round 10)
        (let* ((started (bt:make-semaphore))
               (worker (bt:make-thread (lambda ()
                                         (catch 'stop
                                           (loop (tn:with-scope
                                                   (bt:signal-semaphore started)
                                                   (tn:matmul x x)
                                                   nil)))))))
          (bt:wait-on-semaphore started)
          ;; The pause only varies where the interrupt lands.
          (sleep (* round 0.001))
          (bt:interrupt-thread worker (lambda () (throw 'stop :stopped)))
          (is (eq :stopped (bt:join-thread worker)))
          (holds 600 (tn:min (tn:matmul x x))))))))

(test a-timeout-ends-a-loop-of-long-calls
  (let ((x (tn:ones '(600 600))))
    (signals bt:timeout (bt:with-timeout (0.05) (loop (tn:free (tn:matmul x x)))))
    (holds 600 (tn:min (tn:matmul x x)))))

#+sbcl
(test timeouts-leak-nothing-from-a-scope
  (tn:collect-garbage)
  (let ((before (bytes-in-use)))
    (dotimes (round 2000)
      (handler-case (bt:with-timeout (0.001) (loop (tn:with-scope (tn:ones 3) nil)))
        (bt:timeout ())))
    (is (<= (bytes-in-use) before))))
