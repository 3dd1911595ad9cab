;;;; Runs the checks of each tier against a backend of cl-tensor-protocol.

(defpackage #:cl-tensor-protocol-conformance
  (:use #:cl)
  (:documentation "The conformance runner for backends of cl-tensor-protocol.")
  (:export #:run-conformance #:nonconformance))

(in-package #:cl-tensor-protocol-conformance)

(define-condition nonconformance (ctp:error)
  ((backend :initarg :backend :reader faulty-backend)
   (capability :initarg :capability :reader faulty-capability)
   (cause :initarg :cause :reader fault))
  (:documentation "A backend gets a capability wrong that it declares.")
  (:report (lambda (condition stream)
             (format stream "The backend ~S declares ~S, but: ~A"
                     (ctp:backend-name (faulty-backend condition))
                     (faulty-capability condition)
                     (fault condition)))))

(defparameter *tiers* '((:a :tensor-from :to-array :shape)
                        (:b :reshape :transpose :slice)
                        (:c :add :mul :mm)
                        (:d :copy :as-dtype)))

(defvar *backend*)

(defun ints (object &optional (order :auto))
  (ctp:tensor *backend* object :dtype :int32 :order order))

(defun sample ()
  (ints #2A((1 2 3) (4 5 6))))

(defun compare (form actual expected)
  (unless (equalp actual expected)
    (error "~S gave ~S, not ~S." form actual expected)))

(defmacro is (form expected)
  `(compare ',form ,form ,expected))

(defmacro holds (form expected)
  "Checks the values of a tensor, as far as the backend can show them."
  `(let ((tensor ,form))
     (when (ctp:supports? *backend* :to-array)
       (compare ',form (ctp:to-array tensor) ,expected))))

(defmacro misshapen (form)
  `(handler-case ,form
     (ctp:shape-error ())
     (:no-error (&rest results)
       (error "~S gave ~{~S~^, ~}, not a shape error." ',form results))))

(defgeneric check (capability)
  (:documentation "Signals an error if *BACKEND* gets CAPABILITY wrong."))

(defmethod check ((capability (eql :tensor-from)))
  (is (typep (sample) 'ctp:tensor) t)
  (is (eq (ctp:backend-of (sample)) *backend*) t)
  (is (ctp:dtype (sample)) :int32))

(defmethod check ((capability (eql :to-array)))
  (holds (ints 7) 7)
  (dolist (order '(:c :f :auto))
    (holds (ints #2A((1 2 3) (4 5 -6)) order) #2A((1 2 3) (4 5 -6)))))

(defmethod check ((capability (eql :shape)))
  (is (simple-vector-p (ctp:shape (sample))) t)
  (is (ctp:shape (sample)) #(2 3))
  (is (ctp:shape (ints 7)) #()))

(defmethod check ((capability (eql :reshape)))
  (holds (ctp:reshape (sample) #(3 2)) #2A((1 2) (3 4) (5 6)))
  (holds (ctp:reshape (sample) '(6)) #(1 2 3 4 5 6))
  (misshapen (ctp:reshape (sample) #(2 2))))

(defmethod check ((capability (eql :transpose)))
  (holds (ctp:transpose (sample) #(1 0)) #2A((1 4) (2 5) (3 6)))
  (holds (ctp:transpose (ints #3A(((1 2) (3 4)))) '(2 0 1)) #3A(((1 3)) ((2 4))))
  (misshapen (ctp:transpose (sample) #(0 0))))

(defmethod check ((capability (eql :slice)))
  (holds (ctp:slice (sample) '((:all) (:range 1 3 1))) #2A((2 3) (5 6)))
  (holds (ctp:slice (sample) '((:range 1) (:range nil nil 2))) #2A((4 6)))
  (misshapen (ctp:slice (sample) '((:all)))))

(defmethod check ((capability (eql :add)))
  (holds (ctp:add (sample) (ints #2A((10 20 30) (0 0 -7)))) #2A((11 22 33) (4 5 -1)))
  (holds (ctp:add (sample) 1) #2A((2 3 4) (5 6 7)))
  (holds (ctp:add -1 (sample)) #2A((0 1 2) (3 4 5)))
  (misshapen (ctp:add (ints #2A((1 2) (3 4))) (sample))))

(defmethod check ((capability (eql :mul)))
  (holds (ctp:mul (sample) (sample)) #2A((1 4 9) (16 25 36)))
  (holds (ctp:mul (sample) 3) #2A((3 6 9) (12 15 18)))
  (holds (ctp:mul -1 (sample)) #2A((-1 -2 -3) (-4 -5 -6)))
  (misshapen (ctp:mul (ints #2A((1 2) (3 4))) (sample))))

(defmethod check ((capability (eql :mm)))
  (holds (ctp:mm (sample) (ints #2A((1 0) (0 1) (2 -1)))) #2A((7 -1) (16 -1)))
  ;; No single float is 4097 squared, so this fails on a backend that multiplies in floats.
  (holds (ctp:mm (ints #2A((4097))) (ints #2A((4097)))) #2A((16785409)))
  (misshapen (ctp:mm (sample) (sample)))
  (misshapen (ctp:mm (sample) (ints #(1 2 3)))))

(defmethod check ((capability (eql :copy)))
  (let ((original (sample)))
    (is (eq (ctp:copy original) original) nil)
    (holds (ctp:copy original) #2A((1 2 3) (4 5 6)))))

(defmethod check ((capability (eql :as-dtype)))
  (is (ctp:dtype (ctp:as-dtype (sample) :float64)) :float64)
  (holds (ctp:as-dtype (sample) :float64) #2A((1 2 3) (4 5 6)))
  (holds (ctp:as-dtype (ctp:tensor *backend* #(1.75d0 -1.75d0) :dtype :float64) :int32) #(1 -1)))

(defun run-conformance (backend &key (tiers '(:a :b :c :d)))
  "Checks those capabilities in TIERS that BACKEND declares, and returns T. Signals NONCONFORMANCE,
a CTP:ERROR, at the first that is wrong."
  (let ((*backend* backend))
    (dolist (tier tiers t)
      (dolist (capability (rest (or (assoc tier *tiers*)
                                    (error "There is no tier ~S; use :A, :B, :C or :D." tier))))
        (when (ctp:supports? backend capability)
          (handler-case (check capability)
            (error (cause)
              (error 'nonconformance :backend backend :capability capability :cause cause))))))))
