;;;; How a declaration in c-api.lisp becomes a function.
;;;;
;;;; Calls go through addresses of our own, not the Lisp's linker. So this compiles without the
;;;; library, and a saved image holds no record of where the library used to be.

(in-package #:tenon.internal)

(cffi:defctype utf-8-string (:string :encoding :utf-8))

(defstruct (entry-point (:constructor make-entry-point (name)))
  (name "" :type string :read-only t)
  (address nil :type (or null cffi:foreign-pointer)))

(defvar *entry-points* '())

(defun intern-entry-point (name)
  (or (find name *entry-points* :key #'entry-point-name :test #'string=)
      (first (push (make-entry-point name) *entry-points*))))

(defmacro c-parameters (name)
  "The (name type) of each parameter of a function in c-api.lisp."
  `(get ,name 'c-parameters))

(defmacro define-c-function ((c-name name) result &body parameters)
  `(progn
     (eval-when (:compile-toplevel :load-toplevel :execute)
       (setf (c-parameters ',name) ',parameters))
     (intern-entry-point ,c-name)
     ;; Inlined, SBCL need not box the pointers and the 64-bit integers.
     #+sbcl (declaim (inline ,name))
     (defun ,name ,(mapcar #'first parameters)
       (cffi:foreign-funcall-pointer
        (or (entry-point-address
             (the entry-point (load-time-value (intern-entry-point ,c-name))))
            (fail 'tenon:library-error "libtenon is not loaded"))
        ()
        ,@(loop for (variable type) in parameters collect type collect variable)
        ,result))))
