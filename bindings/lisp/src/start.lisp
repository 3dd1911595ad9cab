;;;; What happens when this system is loaded, and when a saved image starts.

(in-package #:tenon.internal)

(defun tenon:load-library (&optional path)
  "Loads libtenon, registers every usable backend, and returns the library's path. Without PATH it
tries TENON_LIBRARY, beside the executable, the checkout, and the system's library path. Loading
this system does all that, so call this only if that failed. Signals LIBRARY-ERROR."
  (bt:with-recursive-lock-held (*backends-lock*)
    (open-library path)
    (register-usable-backends)
    *library-path*))

(defun tenon:library-version ()
  "The version of the loaded libtenon, a string, and its ABI version."
  (ensure-library)
  (values (%version) (%abi-version)))

(defun start ()
  "Only warns, so that a program in which Tenon is optional still starts. Each use then tries again."
  (install-hooks)
  (handler-case (tenon:load-library)
    (tenon:library-error (condition)
      (warn "~A" condition))))

(defun restart-in-new-process ()
  (forget-library)
  (forget-saved-tensors)
  (forget-backend-handles)
  (setf *dtype-numbers* nil
        *op-numbers* nil)
  (start))

(start)
