;;;; The controls and the telemetry of the :AUTO backend. A BACKEND here is one that :AUTO runs ops
;;;; on: :CPU or :GPU. Times are in seconds.

(in-package #:tenon.internal)

(defparameter *strategies*
  `((:automatic . ,+strategy-automatic+)
    (:prefer-gpu . ,+strategy-prefer-gpu+) (:prefer-cpu . ,+strategy-prefer-cpu+)
    (:gpu-only . ,+strategy-gpu-only+) (:cpu-only . ,+strategy-cpu-only+)))

(defparameter *reasons*
  `((:no-gpu . ,+reason-no-gpu+) (:strategy . ,+reason-strategy+) (:cheapest . ,+reason-cheapest+)
    (:stayed . ,+reason-stayed+) (:moved . ,+reason-moved+) (:queue . ,+reason-queue+)
    (:unsupported . ,+reason-unsupported+) (:no-memory . ,+reason-no-memory+)
    (:failure . ,+reason-failure+) (:graph . ,+reason-graph+)))

(defun tenon:strategy ()
  "How :AUTO places ops, for all threads: :AUTOMATIC, :PREFER-GPU, :PREFER-CPU, :GPU-ONLY or
:CPU-ONLY. SETF sets it."
  (car (rassoc (call %auto-get-strategy :out) *strategies*)))

(defun (setf tenon:strategy) (strategy)
  (call %auto-set-strategy
        (or (cdr (assoc strategy *strategies*))
            (fail 'tenon:argument-error "strategy is ~S; use one of ~{~S~^ ~}"
                  strategy (mapcar #'car *strategies*))))
  strategy)

(defun tenon:device-limit ()
  "The cap on the memory of the GPU that :AUTO uses, or NIL if there is no cap or no GPU. SETF sets
it, and evicts down to that."
  (let ((limit (call %auto-get-device-limit :out)))
    (and (plusp limit) limit)))

(defun (setf tenon:device-limit) (bytes)
  (call %auto-set-device-limit (or bytes 0))
  bytes)

(defun tenon:calibrate ()
  "Measures the CPU and the GPU again for :AUTO."
  (call %auto-calibrate))

(defun tenon:rates (backend)
  "A plist of what :AUTO believes of BACKEND: :LAUNCH, :THROUGHPUT, :BANDWIDTH, :TRANSFER-LATENCY and
:TRANSFER-BANDWIDTH. SETF replaces the measured rates until CALIBRATE."
  (ask-struct tenon-rates (%auto-get-rates backend)
              launch throughput bandwidth transfer-latency transfer-bandwidth))

(defun (setf tenon:rates) (rates backend)
  (flet ((rate (key) (to-double (string-downcase key) (getf rates key 0))))
    (with-struct (given tenon-rates
                        (launch (rate :launch)) (throughput (rate :throughput))
                        (bandwidth (rate :bandwidth)) (transfer-latency (rate :transfer-latency))
                        (transfer-bandwidth (rate :transfer-bandwidth)))
      (call %auto-set-rates backend given)))
  rates)

(defun tenon:estimate (backend op &rest operands)
  "A plist of what OP, a keyword such as :MATMUL, would take on BACKEND now for the tensors OPERANDS:
:TOTAL, and its parts :LAUNCH, :COMPUTE, :TRANSFER and :WAIT."
  (keeping-alive (operands)
    (ask-struct tenon-estimate (%auto-estimate backend (op-number op) (:list (handles-of operands)))
                total launch compute transfer wait)))

(defun tenon:resident-p (backend tensor)
  "True if BACKEND has a valid copy of TENSOR."
  (call %auto-is-resident backend (:tensor tensor) :out))

(defvar *profiling* nil)

(defun call-with-profiling (function)
  (if *profiling*
      (funcall function)
      (let ((*profiling* t))
        (unwind-protect (progn (call %auto-set-profiling t) (funcall function))
          (call %auto-set-profiling nil)))))

(defmacro tenon:with-profiling (&body body)
  "While BODY runs, :AUTO waits for each op of any thread and times it."
  `(call-with-profiling (lambda () ,@body)))

(defun tenon:restart-log (&key capacity)
  "Empties :AUTO's log and totals. The log then keeps the last CAPACITY decisions, or 1024."
  (call %auto-restart-log (or capacity 0)))

(defun decision (number)
  (destructuring-bind (&key backend estimate (measured 0) bytes-moved op reason dtype (shapes 0))
      (ask-struct tenon-decision (%auto-decision number)
                  backend estimate measured bytes-moved op reason dtype shapes)
    (list :op (car (rassoc op (op-numbers)))
          :shapes (loop for index below shapes
                        collect (coerce (ask-list (signed-byte 64) (%auto-decision-shape number index))
                                        'list))
          :dtype (find dtype (tenon:list-dtypes) :key #'dtype-number)
          :backend (intern-backend backend) :reason (car (rassoc reason *reasons*))
          :estimate estimate :measured (and (plusp measured) measured) :bytes-moved bytes-moved
          :explanation (ask-text (%auto-explain number)))))

(defun tenon:decisions ()
  "A plist for each decision in :AUTO's log, oldest first: :OP, :SHAPES (the inputs', then the
result's), :DTYPE, :BACKEND, :REASON, :ESTIMATE, :MEASURED (NIL without profiling), :BYTES-MOVED and
:EXPLANATION."
  (multiple-value-bind (first end) (call %auto-log-range :out :out)
    (loop for number from first below end
          ;; Other threads may push it out of the log meanwhile.
          when (handler-case (decision number) (tenon:index-error () nil))
            collect it)))

(defun tenon:totals (backend)
  "A plist of what BACKEND has done for :AUTO since RESTART-LOG: :OPS, :BYTES-RECEIVED, :EVICTIONS,
and the time :MEASURED under profiling."
  (ask-struct tenon-totals (%auto-totals backend) ops bytes-received evictions measured))

(defun tenon:save-trace (path)
  "Writes the log's profiled decisions to PATH as a Chrome trace, which Perfetto opens."
  (call %auto-save-trace (native-path path)))
