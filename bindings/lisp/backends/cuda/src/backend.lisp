;;;; Registers NVIDIA's GPUs as a backend of cl-tensor-protocol.

(defpackage #:cl-tensor-backend-cuda
  (:use #:cl)
  (:export #:cuda-available-p #:register-cuda-backend #:*cuda-backend*))

(in-package #:cl-tensor-backend-cuda)

(defvar *cuda-backend* nil
  "The registered CUDA backend, or NIL if it can't be used on this machine.")

(defun cuda-available-p ()
  "T if CUDA can be used on this machine. Otherwise NIL, and the reason as a second value."
  (tenon:backend-available-p :cuda))

(defun register-cuda-backend ()
  "Returns the CUDA backend, which is registered only once, or NIL if it can't be used."
  (setf *cuda-backend* (and (cuda-available-p) (tenon:backend :cuda))))

(uiop:register-image-restore-hook 'register-cuda-backend)
