;;;; Sharing tensors with other libraries through DLPack, with no copy.

(in-package #:tenon.internal)

(defmacro with-dlpack-options ((options stream read-only) &body body)
  `(with-struct (,options tenon-dlpack-options
                 (stream (to-int64 "stream" ,stream))
                 (flags (if ,read-only +dlpack-read-only+ 0)))
     ,@body))

(defun to-pointer (managed)
  (if (cffi:pointerp managed)
      managed
      (fail 'tenon:argument-error "managed is ~S; it must be a foreign pointer" managed)))

(defun tenon:to-dlpack (tensor &key (stream 0) read-only)
  "A pointer to a DLManagedTensorVersioned over the memory of TENSOR, which lasts until its deleter
is called. On a GPU, later work on the consumer's STREAM waits for Tenon's."
  (with-dlpack-options (options stream read-only)
    (call %dlpack-export (:tensor tensor) options :out)))

(defun tenon:from-dlpack (managed &key (stream 0) read-only)
  "A tensor over the memory of MANAGED, a pointer to a DLManagedTensorVersioned. Its deleter is
called when the last view is freed or collected; after an error the caller still owns it. On a GPU,
Tenon's later work waits for the producer's STREAM."
  (with-dlpack-options (options stream read-only)
    (call %dlpack-import (to-pointer managed) options :new)))

(defun tenon:delete-dlpack (managed)
  "Calls the deleter of a DLManagedTensorVersioned that was never handed on."
  (call %dlpack-delete (to-pointer managed)))

(defun tenon:dlpack-device (&optional (backend tenon:*backend*))
  "A plist of BACKEND's :DEVICE-TYPE and :DEVICE-ID in DLPack, and the :STREAM that has its queue."
  (ask-struct tenon-dlpack-device-info (%dlpack-device backend) device-type device-id stream))
