;;;; The protocol's backend for AMD's GPUs, with and without a device.

(in-package #:tenon.test-support)

(define-thin-backend-suite :hip
  :available-p cl-tensor-backend-hip:hip-available-p
  :register cl-tensor-backend-hip:register-hip-backend
  :variable cl-tensor-backend-hip:*hip-backend*)

;; The conformance runner passes over what a backend doesn't declare.
(test (hip-declares-every-tier :suite :hip)
  (if cl-tensor-backend-hip:*hip-backend*
      (is (null (ctp:missing-capabilities cl-tensor-backend-hip:*hip-backend*
                                          (loop for tier in conformance::*tiers*
                                                append (rest tier)))))
      (fiveam:skip "~A" (nth-value 1 (cl-tensor-backend-hip:hip-available-p)))))
