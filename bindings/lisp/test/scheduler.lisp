;;;; The controls and telemetry of :AUTO.

(in-package #:tenon.test)

(test auto-is-a-protocol-backend
  (tenon.test-support:check-backend (tn:backend :auto)))

(test auto-logs-its-decisions
  (let ((x (tn:ones '(2 3) :dtype :float32 :backend :auto)))
    (tn:restart-log :capacity 2)
    (tn:add x x)
    (tn:mul x x)
    (tn:with-profiling (tn:matmul x (tn:transpose x)))
    (destructuring-bind (product matmul) (tn:decisions)
      (is (equal '(:mul nil) (list (getf product :op) (getf product :measured))))
      (is (equal '((2 3) (3 2) (2 2)) (getf matmul :shapes)))
      (is (eq (tn:backend :cpu) (getf matmul :backend)))
      (is (member (getf matmul :reason) '(:no-gpu :cheapest)))
      (is (and (plusp (getf matmul :measured)) (plusp (getf matmul :estimate))))
      (is (search "f32 [2, 2] on cpu" (getf matmul :explanation))))
    (is (= 3 (getf (tn:totals :cpu) :ops)))
    (is-true (tn:resident-p :cpu x))
    (uiop:with-temporary-file (:pathname path)
      (tn:save-trace path)
      (is (search "\"matmul\"" (uiop:read-file-string path))))
    (tn:restart-log)))

(test auto-takes-a-strategy-and-rates
  (unwind-protect
       (let ((x (tn:zeros '(100 100) :dtype :float32 :backend :auto)))
         (setf (tn:strategy) :cpu-only
               (tn:rates :cpu) '(:launch 1/4 :throughput 2000000 :bandwidth 1d12))
         (is (eq :cpu-only (tn:strategy)))
         (is (= 1/4 (getf (tn:rates :cpu) :launch)))
         (is (< 1.249 (getf (tn:estimate :cpu :matmul x x) :total) 1.251))
         (refuses tn:argument-error ":FASTEST" (setf (tn:strategy) :fastest))
         (refuses tn:argument-error "throughput" (setf (tn:rates :cpu) '(:launch 0)))
         (setf (tn:device-limit) (ash 1 40))
         (is (eql (and (tn:backend-available-p :gpu) (ash 1 40)) (tn:device-limit))))
    (setf (tn:strategy) :automatic
          (tn:device-limit) nil)
    (tn:calibrate))
  (is (< (getf (tn:rates :cpu) :launch) 1/4)))
