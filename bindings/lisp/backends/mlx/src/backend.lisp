;;;; Registers MLX as a backend of cl-tensor-protocol.

(defpackage #:cl-tensor-backend-mlx
  (:use #:cl)
  (:export #:mlx-available-p #:register-mlx-backend #:*mlx-backend*))

(in-package #:cl-tensor-backend-mlx)

(defvar *mlx-backend* nil
  "The registered MLX backend, or NIL if it can't be used on this machine.")

(defun mlx-available-p ()
  "T if MLX can be used on this machine. Otherwise NIL, and the reason as a second value. It never
signals, not even for a setting that makes no sense."
  (handler-case (tenon:backend-available-p :mlx)
    (tenon:error (condition)
      (values nil (tenon:error-message condition)))))

(defun register-mlx-backend ()
  "Returns the MLX backend, which is registered only once, or NIL if it can't be used."
  (setf *mlx-backend* (and (mlx-available-p) (tenon:backend :mlx))))

(uiop:register-image-restore-hook 'register-mlx-backend)
