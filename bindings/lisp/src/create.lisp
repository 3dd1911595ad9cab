;;;; Tensors made from numbers alone. With :INTO, its dtype and its backend are the defaults.

(in-package #:tenon.internal)

(defun result-dtype (dtype into &optional (default :float32))
  (cond (dtype)
        (into (handle-of "into" into)
              (ctp:dtype into))
        (t default)))

(defun result-backend (backend into)
  (cond (backend)
        (into (handle-of "into" into)
              (ctp:backend-of into))
        (t tenon:*backend*)))

(defun tenon:zeros (shape &key dtype backend into)
  "A tensor of zeros, by default :FLOAT32."
  (call %zeros (result-backend backend into) (result-dtype dtype into)
        (:list (to-dims "shape" shape)) (:into into)))

(defun tenon:full (shape value &key dtype backend into)
  "A tensor full of VALUE, which must fit DTYPE. That defaults as in TENSOR."
  (let ((exact (null dtype))
        (dtype (result-dtype dtype into (default-dtype value))))
    (call %full-exact (result-backend backend into) dtype (:list (to-dims "shape" shape))
          (fitted value dtype exact) (:into into))))

(defun tenon:ones (shape &key dtype backend into)
  "A tensor of ones, by default :FLOAT32."
  (tenon:full shape 1f0 :dtype dtype :backend backend :into into))

(defun rounding-error (number)
  "How far NUMBER may be from the value that was written. A whole float is taken as exact."
  (if (or (rationalp number) (integerp (rational number)))
      0
      (/ (abs (rational number)) (ash 1 (float-digits number)))))

(defun arange-stop (start stop step)
  "A bound halfway between two values, so that rounding can't let STOP itself in: as floats, 0.3 is
just over three times 0.1. What the library will refuse or count exactly keeps its STOP."
  (let ((numbers (list start stop step)))
    (when (or (some (a:disjoin (complement #'realp) #'nan-p #'infinity-p) numbers)
              (zerop step)
              (every #'integerp (mapcar #'rational numbers)))
      (return-from arange-stop stop)))
  (let* ((stride (rational step))
         (steps (/ (- (rational stop) (rational start)) stride))
         (slack (/ (+ (rounding-error start) (rounding-error stop) (* steps (rounding-error step)))
                   (abs stride))))
    (if (and (< slack 1/2) (< 1/2 steps))
        (+ (rational start) (* (- (ceiling (- steps slack)) 1/2) stride))
        stop)))

(defun whole-value (number)
  "NUMBER as an integer, if it is one in value."
  (and (realp number) (not (nan-p number)) (not (infinity-p number))
       (integerp (rational number)) (rational number)))

(defun check-arange-integers (start stop step dtype)
  "Refuses an integer that DTYPE would round. Of a run of them, the two at each end show if any is."
  (dolist (value (if (and (every #'integerp (list start stop step)) (/= step 0))
                     (loop with count = (ceiling (- stop start) step)
                           for index in (list 0 1 (- count 2) (- count 1))
                           when (< -1 index count)
                             collect (+ start (* index step)))
                     (list start step)))
    (when (rounded-integer-p value dtype)
      (fail-to-fit value dtype nil))))

(defun tenon:arange (start stop &key (step 1) dtype backend into)
  "The vector START, START + STEP, ... up to but not including STOP. DTYPE defaults to :INT64 if all
three are integers, :FLOAT64 if any is a double float, and otherwise :FLOAT32."
  (let* ((numbers (list start stop step))
         (default (cond ((every #'integerp numbers) :int64)
                        ((some (a:of-type 'double-float) numbers) :float64)
                        (t :float32)))
         (exact (null dtype))
         (dtype (result-dtype dtype into default))
         (backend (result-backend backend into))
         (wholes (mapcar #'whole-value numbers)))
    (when exact
      (check-arange-integers start stop step dtype))
    (cond ((if (integer-dtype-p dtype)
               (every #'identity wholes)
               (every (a:of-type '(or (signed-byte 64) (unsigned-byte 64))) wholes))
           (destructuring-bind (start stop step) wholes
             ;; The stop that lets in the largest :UINT64 is no 64-bit integer, but it is a double.
             (call %arange-exact backend dtype start (if (eql stop (ash 1 64)) (float stop 1d0) stop)
                   step (:into into))))
          (t
           (when (integer-dtype-p dtype)
             (check-arange-integers start stop step :float64))
           (call %arange backend dtype start (arange-stop start stop step) step (:into into))))))

(defun tenon:eye (rows &key (columns rows) dtype backend into)
  "A matrix with ones on its main diagonal and zeros elsewhere, by default :FLOAT32."
  (call %eye (result-backend backend into) (result-dtype dtype into) rows columns (:into into)))

(defun random-seed ()
  (random (ash 1 64)))

(defvar *drawn* nil
  "Whether the function that JIT is recording has called for a seed.")

(defmacro draw (by-value by-tensor seed backend into &rest arguments)
  `(let ((backend (or ,backend
                      (and (not ,into) (typep ,seed 'tenon:tensor) (ctp:backend-of ,seed))
                      (result-backend nil ,into))))
     (cond ((typep ,seed 'ctp:tensor)
            (call ,by-tensor backend ,@arguments (:tensor ,seed) (:into ,into)))
           ((and (not ,seed) (tenon:recording-p))
            (setf *drawn* t)
            (call ,by-tensor backend ,@arguments (:raw 0) (:into ,into)))
           (t
            (call ,by-value backend ,@arguments (or ,seed (random-seed)) (:into ,into))))))

(defun tenon:uniform (shape &key (low 0) (high 1) seed dtype backend into)
  "Random floats from LOW up to but not including HIGH, by default :FLOAT32. One SEED gives the same
values on every backend. It is an integer, or a tensor of one :UINT64 or :INT64, whose backend is
then the default. Without one it is drawn from *RANDOM-STATE*, also in each run of a JIT."
  (draw %uniform %uniform-with seed backend into
        (result-dtype dtype into) (:list (to-dims "shape" shape)) low high))

(defun tenon:normal (shape &key (mean 0) (deviation 1) seed dtype backend into)
  "Random floats from a normal distribution, by default :FLOAT32, seeded as in UNIFORM."
  (draw %normal %normal-with seed backend into
        (result-dtype dtype into) (:list (to-dims "shape" shape)) mean deviation))
