;;;; Registers AMD's GPUs as a backend of cl-tensor-protocol.

(defpackage #:cl-tensor-backend-hip
  (:use #:cl)
  (:export #:hip-available-p #:register-hip-backend #:*hip-backend*))

(in-package #:cl-tensor-backend-hip)

(defvar *hip-backend* nil
  "The registered HIP backend, or NIL if it can't be used on this machine.")

(defun hip-available-p ()
  "T if HIP can be used on this machine. Otherwise NIL, and the reason as a second value."
  (tenon:backend-available-p :hip))

(defun register-hip-backend ()
  "Returns the HIP backend, which is registered only once, or NIL if it can't be used."
  (setf *hip-backend* (and (hip-available-p) (tenon:backend :hip))))

(uiop:register-image-restore-hook 'register-hip-backend)
