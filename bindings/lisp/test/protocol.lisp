;;;; Our backends through the protocol alone, and beside a backend that is not ours.

(in-package #:tenon.test)

(defun on-cpu (object &rest options)
  (apply #'ctp:tensor (ctp:find-backend :cpu) object options))

(test cpu-passes-every-tier
  (let ((cpu (ctp:find-backend :cpu)))
    (is (null (ctp:missing-capabilities cpu '(:tensor-from :to-array :shape :reshape :transpose
                                              :slice :add :mul :mm :copy :as-dtype))))
    (tenon.test-support:check-backend cpu)))

(test order-never-changes-values
  (dolist (left '(:c :f :auto))
    (dolist (right '(:c :f :auto))
      (holds #2A((7 -1) (16 -1)) (ctp:mm (on-cpu #2A((1 2 3) (4 5 6)) :order left)
                                         (on-cpu #2A((1 0) (0 1) (2 -1)) :order right)))))
  (refuses tn:argument-error ":ROWS" (on-cpu 1 :order :rows)))

(test protocol-copies-share-nothing
  (let* ((x (on-cpu #(1 2 3 4)))
         (copies (list (ctp:copy x) (ctp:reshape x '(4) :copy t) (ctp:as-dtype x :float64))))
    (setf (tn:ref x 0) 9)
    (dolist (copy copies)
      (holds #(1 2 3 4) copy))))

(test protocol-refusals
  (let ((x (on-cpu #2A((1 2) (3 4)))))
    (refuses ctp:shape-error "b has rank 3" (ctp:mm x (tn:zeros '(1 2 2))))
    (refuses ctp:shape-error "a has rank 0" (ctp:mm 2 x))
    (refuses ctp:shape-error "inner" (ctp:mm x (tn:zeros '(3 2))))
    (refuses ctp:shape-error "permutation" (ctp:transpose x '(-1 0)))
    (refuses ctp:shape-error "axes" (ctp:transpose x '()))
    (refuses ctp:shape-error "(:SOME)" (ctp:slice x '((:all) (:some))))
    (refuses ctp:dtype-error ":FLOAT8" (ctp:as-dtype x :float8))))

(defclass foreign-backend (ctp:backend) ())
(defclass foreign-tensor (ctp:tensor) ())

(defmethod ctp:capabilities ((backend foreign-backend))
  '(:tensor-from :telepathy))

(defmethod ctp:tensor ((backend foreign-backend) object &key dtype order)
  (declare (ignore object dtype order))
  (make-instance 'foreign-tensor))

(defmethod ctp:backend-of ((tensor foreign-tensor))
  :nowhere)

(defmethod ctp:add ((x foreign-tensor) y)
  (declare (ignore y))
  :added-regardless)

(defun foreign-backend (name device priority)
  (or (ctp:find-backend name)
      (ctp:register-backend (make-instance 'foreign-backend :name name :device device)
                            :priority priority)))

(test tensors-of-two-backends-do-not-mix
  (let ((ours (on-cpu #2A((1))))
        (theirs (make-instance 'foreign-tensor)))
    (dolist (function (list #'ctp:add #'ctp:mul #'ctp:mm #'tn:sub))
      (refuses ctp:backend-error "not Tenon's" (funcall function ours theirs))
      (refuses ctp:backend-error "not Tenon's" (funcall function theirs ours)))))

(test default-backend-chooses-among-ours-and-others
  (let ((cpu (tn:backend :cpu))
        (other (foreign-backend "other" :other 1000)))
    (foreign-backend "reference" :cpu -100)
    (is (eq cpu (ctp:default-backend :prefer '(:cpu :other))))
    (is (eq other (ctp:default-backend :prefer '(:other :cpu))))
    (is (eq cpu (ctp:default-backend :prefer '(:other :cpu) :require '(:mm :attention))))
    (is (eq other (ctp:default-backend :prefer '(:cpu :other) :require :telepathy)))
    (is (typep (tn:best-backend) 'tn:backend))
    (signals ctp:not-implemented (tn:best-backend :require :telepathy))
    (refuses ctp:backend-error "not Tenon's" (tn:zeros 1 :backend other))))

(test conformance-fails-a-wrong-backend
  (let ((wrong (make-instance 'foreign-backend :name "wrong" :device :other)))
    (refuses ctp:error "declares :TENSOR-FROM" (conformance:run-conformance wrong))
    (is-true (conformance:run-conformance wrong :tiers '(:b :c :d)))
    (refuses error "no tier :E" (conformance:run-conformance wrong :tiers '(:e)))))
