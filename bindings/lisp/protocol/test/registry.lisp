(defpackage #:cl-tensor-protocol.test
  (:use #:cl)
  (:import-from #:fiveam #:test #:is #:signals))

(in-package #:cl-tensor-protocol.test)

(fiveam:def-suite :cl-tensor-protocol)
(fiveam:in-suite :cl-tensor-protocol)

(defclass declaring-backend (ctp:backend)
  ((capabilities :initarg :capabilities :reader ctp:capabilities)))

(defun backend (name device &rest capabilities)
  (make-instance 'declaring-backend :name name :device device :capabilities capabilities))

(defmacro with-registry ((&rest bindings) &body body)
  "Runs BODY with only BINDINGS registered, each (variable priority form)."
  `(let ((ctp::*registry* '()))
     (let ,(loop for (variable priority form) in bindings
                 collect `(,variable (ctp:register-backend ,form :priority ,priority)))
       (declare (ignorable ,@(mapcar #'first bindings)))
       ,@body)))

(defun refusal (function &rest arguments)
  (handler-case (progn (apply function arguments) "")
    (ctp:not-implemented (condition) (princ-to-string condition))))

(test capabilities
  (let ((backend (backend "toy" :cpu :add :mul)))
    (is (null (ctp:capabilities (make-instance 'ctp:backend :name "bare" :device :cpu))))
    (is (ctp:supports? backend :mul))
    (is (not (ctp:supports? backend :mm)))
    (is (equal '(:mm) (ctp:missing-capabilities backend :mm)))
    (is (equal '(:slice :mm) (ctp:missing-capabilities backend '(:slice :add :mm))))
    (is (eq t (ctp:require-capabilities backend '(:add :mul))))
    (is (search "\"toy\"> lacks :MM (training)"
                (refusal #'ctp:require-capabilities backend '(:add :mm) :context "training")))))

(test registry-orders-by-priority-and-keeps-duplicates
  (with-registry ((slow -100 (backend "Slow" :cpu)) (fast 5 (backend "fast" :cpu)))
    (ctp:register-backend slow)
    (is (equal (list fast slow slow) (ctp:available-backends)))
    (is (eq fast (ctp:find-backend :cpu)))
    (is (eq slow (ctp:find-backend "sLOW")))
    (is (null (ctp:find-backend :slow)))
    (is (null (ctp:find-backend "cpu")))))

(test default-backend
  (with-registry ((hip 9 (backend "hip" :hip :add :mm))
                  (cpu 5 (backend "cpu" :cpu :add :mm))
                  (cuda 1 (backend "cuda" :cuda :add))
                  (outranked 0 (backend "other" :cuda :add :mm :copy)))
    (is (eq cuda (ctp:default-backend)))
    (is (eq cpu (ctp:default-backend :require :mm)))
    (is (eq hip (ctp:default-backend :prefer '(:mlx :hip :cpu))))
    (is (search ":COPY" (refusal #'ctp:default-backend :require '(:copy))))
    (signals ctp:not-implemented (ctp:default-backend :prefer '(:metal)))))
