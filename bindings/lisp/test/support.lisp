;;;; What the tests of every system share.

(defpackage #:tenon.test-support
  (:use #:cl)
  (:import-from #:fiveam #:test #:is #:is-true #:signals)
  (:local-nicknames (#:tn #:tenon) (#:conformance #:cl-tensor-protocol-conformance))
  (:export #:run-suite #:check-backend #:define-thin-backend-suite))

(in-package #:tenon.test-support)

(defun run-suite (name)
  "ASDF ignores what a test operation returns, so a failure has to be an error."
  (unless (fiveam:run! name)
    (error "The tests of ~S failed." name)))

(defun check-backend (backend)
  "What every one of our backends must do."
  (is (= 1 (count backend (ctp:available-backends))))
  (is (eq backend (ctp:default-backend :prefer (list (ctp:device-type backend)))))
  (is (null (ctp:missing-capabilities backend '(:tensor-from :to-array :shape :add :mul))))
  (is-true (conformance:run-conformance backend))
  (let* ((on-cpu (tn:tensor #2A((1 2) (3 4)) :dtype :float32 :backend :cpu))
         (moved (tn:to on-cpu backend)))
    (is (eq backend (ctp:backend-of moved)))
    (is (equalp #2A((7 10) (15 22)) (ctp:to-array (tn:to (tn:matmul moved moved) :cpu))))
    (unless (eq backend (tn:backend :cpu))
      (signals ctp:backend-error (ctp:add moved on-cpu)))))

(defmacro define-thin-backend-suite (device &key available-p register variable)
  `(progn
     (fiveam:def-suite ,device)
     (test (,(intern (format nil "~A-IS-REGISTERED-ONLY-IF-USABLE" device)) :suite ,device)
       (multiple-value-bind (usable reason) (,available-p)
         (is (eq ,variable (ctp:find-backend ,device)))
         (is (eq ,variable (,register)))
         (is (= (if usable 1 0) (count ,(string device) (ctp:available-backends)
                                       :key #'ctp:backend-name :test #'string-equal)))
         (is (eq usable (zerop (length reason))))))
     (test (,(intern (format nil "~A-COMPUTES" device)) :suite ,device)
       (multiple-value-bind (usable reason) (,available-p)
         (if usable
             (check-backend ,variable)
             (fiveam:skip "~A" reason))))))
