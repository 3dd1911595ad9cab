;;;; The protocol's backend for NVIDIA's GPUs, with and without a device.

(in-package #:tenon.test-support)

(define-thin-backend-suite :cuda
  :available-p cl-tensor-backend-cuda:cuda-available-p
  :register cl-tensor-backend-cuda:register-cuda-backend
  :variable cl-tensor-backend-cuda:*cuda-backend*)

;; The conformance runner passes over what a backend doesn't declare.
(test (cuda-declares-every-tier :suite :cuda)
  (if cl-tensor-backend-cuda:*cuda-backend*
      (is (null (ctp:missing-capabilities cl-tensor-backend-cuda:*cuda-backend*
                                          (loop for tier in conformance::*tiers*
                                                append (rest tier)))))
      (fiveam:skip "~A" (nth-value 1 (cl-tensor-backend-cuda:cuda-available-p)))))
