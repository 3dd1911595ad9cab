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

(defun tenon:to-dlpack (tensor &key (stream 0) read-only unversioned)
  "A pointer to a DLManagedTensorVersioned over the memory of TENSOR, which lasts until its deleter
is called. On a GPU, later work on the consumer's STREAM waits for Tenon's. With UNVERSIONED it is
a DLManagedTensor, and a tensor that must not be written is refused."
  (with-dlpack-options (options stream read-only)
    (if unversioned
        (call %dlpack-export-unversioned (:tensor tensor) options :out)
        (call %dlpack-export (:tensor tensor) options :out))))

(defun tenon:from-dlpack (managed &key (stream 0) read-only unversioned)
  "A tensor over the memory of MANAGED, a pointer to a DLManagedTensorVersioned. Its deleter is
called when the last view is freed or collected; after an error the caller still owns it. On a GPU,
Tenon's later work waits for the producer's STREAM. With UNVERSIONED, it points to a DLManagedTensor."
  (with-dlpack-options (options stream read-only)
    (if unversioned
        (call %dlpack-import-unversioned (to-pointer managed) options :new)
        (call %dlpack-import (to-pointer managed) options :new))))

(defun tenon:delete-dlpack (managed &key unversioned)
  "Calls the deleter of a DLManagedTensorVersioned, or with UNVERSIONED of a DLManagedTensor, that
was never handed on."
  (if unversioned
      (call %dlpack-delete-unversioned (to-pointer managed))
      (call %dlpack-delete (to-pointer managed))))

(defun tenon:dlpack-device (&optional (backend tenon:*backend*))
  "A plist of BACKEND's :DEVICE-TYPE and :DEVICE-ID in DLPack, and the :STREAM that has its queue."
  (ask-struct tenon-dlpack-device-info (%dlpack-device backend) device-type device-id stream))
