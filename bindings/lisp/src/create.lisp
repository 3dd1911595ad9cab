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
  (let* ((dtype (result-dtype dtype into (default-dtype value)))
         (value (fitted value dtype)))
    ;; The C function takes a double, which not every integer is.
    (if (typep value '(or float (signed-byte 53)))
        (call %full (result-backend backend into) dtype (:list (to-dims "shape" shape)) value
              (:into into))
        (tenon:assign value (tenon:zeros shape :dtype dtype :backend backend :into into)))))

(defun tenon:ones (shape &key dtype backend into)
  "A tensor of ones, by default :FLOAT32."
  (tenon:full shape 1f0 :dtype dtype :backend backend :into into))

(defun tenon:arange (start stop &key (step 1) dtype backend into)
  "The vector START, START + STEP, ... up to but not including STOP. DTYPE defaults to :INT64 if all
three are integers, :FLOAT64 if any is a double float, and otherwise :FLOAT32."
  (let* ((numbers (list start stop step))
         (default (cond ((every #'integerp numbers) :int64)
                        ((some (a:of-type 'double-float) numbers) :float64)
                        (t :float32))))
    (call %arange (result-backend backend into) (result-dtype dtype into default) start stop step
          (:into into))))

(defun tenon:eye (rows &key (columns rows) dtype backend into)
  "A matrix with ones on its main diagonal and zeros elsewhere, by default :FLOAT32."
  (call %eye (result-backend backend into) (result-dtype dtype into) rows columns (:into into)))

(defun random-seed ()
  (random (ash 1 64)))

(defun tenon:uniform (shape &key (low 0) (high 1) (seed (random-seed)) dtype backend into)
  "Random floats from LOW up to but not including HIGH, by default :FLOAT32. One SEED gives the same
values on every backend. By default it is drawn from *RANDOM-STATE*."
  (call %uniform (result-backend backend into) (result-dtype dtype into)
        (:list (to-dims "shape" shape)) low high seed (:into into)))

(defun tenon:normal (shape &key (mean 0) (deviation 1) (seed (random-seed)) dtype backend into)
  "Random floats from a normal distribution, by default :FLOAT32, seeded as in UNIFORM."
  (call %normal (result-backend backend into) (result-dtype dtype into)
        (:list (to-dims "shape" shape)) mean deviation seed (:into into)))
