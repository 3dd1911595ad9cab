;;;; A program must work the same on the original protocol, so nothing may be added to this list.

(defpackage #:cl-tensor-protocol
  (:nicknames #:ctp)
  (:use #:cl)
  (:shadow #:error)
  (:documentation "The protocol between programs that use tensors and the backends that hold them.")
  (:export #:error #:shape-error #:dtype-error #:backend-error #:not-implemented
           #:backend #:backend-name #:device-type #:features
           #:capabilities #:supports? #:missing-capabilities #:require-capabilities
           #:register-backend #:available-backends #:find-backend #:default-backend
           #:tensor #:backend-of #:dtype #:shape #:rank #:size
           #:to-array #:copy #:as-dtype #:reshape #:transpose #:slice #:add #:mul #:mm))
