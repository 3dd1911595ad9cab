;;;; JIT: a function that is recorded once for each signature, and from then on runs as a graph.

(in-package #:tenon.internal)

(defstruct (recorded (:constructor make-recorded (key)))
  "A signature's graph. The collector frees the graph when it finds this unreachable."
  (key nil :read-only t)
  (cell (make-graph-cell) :type cell :read-only t)
  ;; The list of the function's values, with an OUTPUT in place of each tensor.
  (values '() :type list)
  (output-count 0 :type fixnum)
  (draws-p nil)
  (used 0 :type integer))

(defclass tenon:jit (mop:funcallable-standard-object)
  ((recordings :initform '() :accessor recordings
               :documentation "Replaced and never changed, so that reading it takes no lock."))
  (:metaclass mop:funcallable-standard-class)
  (:documentation "What the function TENON:JIT returns."))

(defvar *recordings-lock* (bt:make-lock "Tenon's graphs"))

(defvar *ticks* 0
  "Orders the uses of graphs. Threads that race on it only blur that order.")

(defun graph-handle (recorded)
  "NIL once it has been freed, or if it is from before the image was saved."
  (let ((handle (cell-handle (recorded-cell recorded))))
    (and (integerp handle) handle)))

(defun newest-first (recordings)
  (sort (copy-list (remove-if-not #'graph-handle recordings)) #'> :key #'recorded-used))

(defun find-recorded (jit key)
  (find-if (lambda (recorded)
             (and (same-key-p key (recorded-key recorded)) (graph-handle recorded)))
           (recordings jit)))

(defun keep-recordings (jit new capacity)
  "Puts the list NEW first among JIT's graphs, and frees those past CAPACITY."
  (without-interrupts
    (dolist (stale (bt:with-lock-held (*recordings-lock*)
                     (let* ((all (append new (newest-first (recordings jit))))
                            (kept (subseq all 0 (min capacity (length all)))))
                       (setf (recordings jit) kept)
                       (nthcdr capacity all))))
      (release-graph (recorded-cell stale)))))

(defun begin-graph (recorded inputs fused)
  (with-struct (options tenon-graph-options (flags (if fused 0 +graph-unfused+)))
    (cffi:with-foreign-object (out 'tenon-graph)
      (let ((handles (handles-of inputs))
            (cell (recorded-cell recorded)))
        (cffi:with-pointer-to-vector-data (pointer handles)
          (run-call (%graph-begin pointer (length handles) options out)
            (setf (cell-handle cell) (cffi:mem-ref out 'tenon-graph)
                  (cell-tensor cell) recorded)
            (watch cell)))))))

(defun end-graph (recorded values)
  (let ((outputs '()))
    ;; This refuses what could hide a tensor.
    (take-apart values)
    (setf (recorded-values recorded)
          (rebuild values (lambda (tensor)
                            (push tensor outputs)
                            (make-output (1- (incf (recorded-output-count recorded)))))))
    (keeping-alive (outputs)
      (call %graph-end (:raw (graph-handle recorded)) (:list (handles-of (reverse outputs)))))))

(defun record (jit function key arguments capacity fused)
  (tenon:with-scope
    (let* ((recorded (make-recorded key))
           ;; In the order of ARGUMENTS, which the copy of a hash table need not keep.
           (views '())
           (given (rebuild arguments (lambda (tensor) (first (push (call %view tensor :new) views)))))
           (*drawn* nil)
           (finished nil))
      (multiple-value-bind (given-key given-tensors) (take-apart given)
        ;; Only a function that draws may advance the state, here as in its later runs.
        (call %set-seed (let ((*random-state* (make-random-state))) (random-seed)))
        (with-resource nil
            (let ((values (progn (begin-graph recorded (reverse views) fused)
                                 (multiple-value-list (apply function (copy-list given))))))
              (check-unchanged given given-key given-tensors)
              (end-graph recorded values)
              (when (setf (recorded-draws-p recorded) *drawn*)
                (random-seed))
              (setf (recorded-used recorded) (incf *ticks*))
              (keep-recordings jit (list recorded) capacity)
              (setf finished t)
              (values-list values))
          (unless finished
            (release-graph (recorded-cell recorded))))))))

(defun check-unchanged (arguments key tensors)
  (multiple-value-bind (key-now tensors-now) (take-apart arguments)
    (unless (and (same-key-p key key-now) (same-key-p tensors tensors-now))
      (fail 'tenon:argument-error "the function changed a list, an array or a hash table among its ~
                                   arguments, which a run could not repeat; write into the ~
                                   tensors, or return the new ones"))))

(defun run-graph (recorded tensors)
  "A vector of the outputs, or NIL if another thread has just freed the graph. This is no CALL, since
that tries again after a lack of memory, which would repeat the writes that the run had made."
  (let* ((count (recorded-output-count recorded))
         (inputs (handles-of tensors))
         (handles (make-array count :element-type '(unsigned-byte 64) :initial-element +new+))
         (outputs (map-into (make-array count)
                            (lambda () (make-instance 'tenon:tensor 'cell (make-cell)))))
         (status +ok+)
         (message nil))
    (when (recorded-draws-p recorded)
      (call %set-seed (random-seed)))
    (keeping-alive (recorded tensors)
      (cffi:with-pointer-to-vector-data (from inputs)
        (cffi:with-pointer-to-vector-data (to handles)
          (without-interrupts
            (setf status (%graph-run (or (graph-handle recorded) 0) from (length inputs) to count))
            (if (eql status +ok+)
                (dotimes (index count)
                  (adopt (svref outputs index) (aref handles index)))
                (setf message (last-error)))
            nil))))
    (cond ((null message)
           (after-new-tensor)
           outputs)
          ((and (eql status +err-handle+) (not (graph-handle recorded)))
           nil)
          (t
           (when (eql status +err-memory+)
             (tenon:collect-garbage))
           (signal-status status message)))))

(defun call-jit (jit function arguments capacity fused)
  (when (tenon:recording-p)
    (return-from call-jit (apply function arguments)))
  (multiple-value-bind (key tensors) (take-apart arguments)
    (let* ((recorded (find-recorded jit key))
           (outputs (when recorded
                      (setf (recorded-used recorded) (incf *ticks*))
                      (run-graph recorded tensors))))
      (if outputs
          (values-list (rebuild (recorded-values recorded)
                                (lambda (output) (svref outputs (output-index output)))))
          (record jit function key arguments capacity fused)))))

(defun tenon:jit (function &key (capacity 32) (fused t))
  "A function like FUNCTION, which is recorded at the first call with each signature, and then run as
a fused graph. A signature is the shapes, dtypes and backends of the tensors among the arguments,
and the values of the rest. It keeps the graphs of the CAPACITY signatures that were used last.
FUNCTION is recorded in a WITH-SCOPE of its own. Without FUSED, a run has one job for each op."
  (unless (typep function '(or function (and symbol (satisfies fboundp))))
    (fail 'tenon:argument-error "function is ~S; it must be a function" function))
  (unless (typep capacity '(integer 1))
    (fail 'tenon:argument-error "capacity is ~S; it must be a positive integer" capacity))
  (let ((jit (make-instance 'tenon:jit))
        (function (coerce function 'function)))
    (mop:set-funcallable-instance-function
     jit (lambda (&rest arguments) (call-jit jit function arguments capacity fused)))
    jit))

(defun checked-jit (object)
  (let ((function (if (and (symbolp object) (fboundp object)) (fdefinition object) object)))
    (if (typep function 'tenon:jit)
        function
        (fail 'tenon:argument-error "jit is ~S; it must be what TENON:JIT returns" object))))

(defmacro ask-latest-graph (function jit)
  `(let ((recorded (or (first (newest-first (recordings (checked-jit ,jit))))
                       (fail 'tenon:argument-error
                             "there is no graph until the function has been called"))))
     (keeping-alive (recorded)
       (ask-text (,function (:raw (or (graph-handle recorded) 0)))))))

(defun tenon:graph-summary (jit)
  "A string that says what the graph of JIT's latest call holds, and how it runs."
  (ask-latest-graph %graph-summary jit))

(defun tenon:graph-picture (jit)
  "The graph of JIT's latest call, as a string in Graphviz's language."
  (ask-latest-graph %graph-picture jit))

(defun tenon:graph-count (jit)
  "How many graphs JIT holds."
  (count-if #'graph-handle (recordings (checked-jit jit))))

(defun tenon:forget-graphs (jit)
  "Frees JIT's graphs, and so lets go of the tensors that they captured. The next call records again."
  (keep-recordings (checked-jit jit) '() 0)
  (values))
