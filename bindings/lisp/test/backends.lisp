;;;; Backends, and what they register with the protocol.

(in-package #:tenon.test)

(test exactly-the-usable-backends-are-registered-once
  (tn:load-library)
  (dolist (info (tn:list-backends))
    (destructuring-bind (&key name usable reason &allow-other-keys) info
      (is (= (if usable 1 0)
             (count name (remove-if-not (a:of-type 'tn:backend) (ctp:available-backends))
                    :key #'ctp:backend-name :test #'string=)))
      (is (eq usable (tn:backend-available-p name)))
      (unless usable
        (refuses tn:unavailable-error reason (tn:zeros 1 :backend name))))))

(test backend-designators
  (let ((cpu (tn:backend :cpu)))
    (is (eq cpu (tn:backend "CPU:0")))
    (is (eq cpu (tn:backend-of (tn:zeros 1 :backend cpu))))
    (is (plusp (length (getf (ctp:features cpu) :architecture))))
    (refuses tn:argument-error "abacus" (let ((tn:*backend* :abacus)) (tn:zeros 1)))
    (refuses tn:argument-error "backend is 7" (tn:backend 7))))

(test a-backend-that-is-gone-offers-nothing
  (let ((gone (make-instance 'tn:backend :name "cpu:9" :device :cpu)))
    (is (eq :unavailable (ctp:device-type gone)))
    (is (null (ctp:capabilities gone)))
    (refuses tn:unavailable-error "cpu:9" (ctp:tensor gone 1))))

(test capabilities-are-the-librarys-answers
  (is-true (tn:supports-p :cpu :linear '(:float32 :q4-0) :elements 4096))
  (is-false (tn:supports-p :cpu :attention :int32))
  (refuses tn:argument-error ":FFT" (tn:supports-p :cpu :fft :float32))
  (let ((dtypes (getf (find :uniform (tn:list-capabilities :cpu) :key #'second) :dtypes)))
    (is (a:set-equal '(:float16 :bfloat16 :float32 :float64) dtypes)))
  (let ((internal::*protocol-needs* '((:mm (:attention :int32)) (:add (:add :int32)))))
    (is (equal '(:add) (intersection '(:mm :add)
                                     (internal::derive-capabilities (tn:backend :cpu)))))))

(test every-op-has-a-function-and-every-export-a-docstring
  (is (subsetp '(:neg :rms-norm) (tn:list-ops)))
  (loop for op in (tn:list-ops)
        do (is-true (fboundp (find-symbol (string op) '#:tenon)) "~S has no function" op))
  (do-external-symbols (symbol '#:tenon)
    (is-true (cond ((fboundp symbol) (or (documentation symbol 'function)
                                         (documentation (fdefinition symbol) t)))
                   ((boundp symbol) (documentation symbol 'variable))
                   (t (documentation (find-class symbol) t)))
             "~S has no docstring" symbol)))

(test unsupported-is-not-implemented
  (refuses ctp:not-implemented "matmul: too hard"
           (internal::signal-status internal::+err-unsupported+ "matmul: too hard")))

(test library-settings
  (is (<= internal::+abi-version+ (nth-value 1 (tn:library-version))))
  (is (eq :int16 (tn:promote-dtypes :int8 :uint8)))
  (is (equal '(32 18) (multiple-value-list (tn:block-size :q4-0))))
  (refuses tn:argument-error "-1" (setf (tn:thread-count) -1))
  (is (null (multiple-value-list (tn:synchronize :cpu)))))
