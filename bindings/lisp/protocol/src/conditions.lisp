;;;; The protocol fixes these slots. To carry a message, a backend signals a subclass of its own.

(in-package #:cl-tensor-protocol)

(define-condition error (cl:error) ()
  (:documentation "The root of the protocol's errors."))

(define-condition shape-error (error) ()
  (:documentation "Shapes or axes don't fit the operation."))

(define-condition dtype-error (error) ()
  (:documentation "A dtype or a value doesn't fit the operation."))

(define-condition backend-error (error) ()
  (:documentation "The operands are on two backends, or their backend has failed."))

(define-condition not-implemented (error)
  ((backend :initarg :backend :reader lacking-backend)
   (missing-capabilities :initarg :missing-capabilities :reader lacked-capabilities)
   (context :initarg :context :reader lacking-context))
  (:documentation "A backend lacks capabilities, or no backend has them. Give all three initargs.")
  (:report (lambda (condition stream)
             (format stream "~:[No suitable backend is registered~@[ with ~{~S~^, ~}~]~;~
                             ~:*~A lacks ~{~S~^, ~}~]~@[ (~A)~]."
                     (lacking-backend condition)
                     (lacked-capabilities condition)
                     (lacking-context condition)))))
