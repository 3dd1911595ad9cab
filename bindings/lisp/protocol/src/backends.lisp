;;;; Backends, their capabilities, and the registry.

(in-package #:cl-tensor-protocol)

(defgeneric backend-name (backend)
  (:documentation "The backend's name, a string."))

(defgeneric device-type (backend)
  (:documentation "The kind of device, a keyword such as :CPU or :CUDA."))

(defgeneric features (backend)
  (:documentation "A plist that describes the backend."))

(defclass backend ()
  ((name :initarg :name :reader backend-name)
   (device :initarg :device :reader device-type)
   (features :initarg :features :initform '() :reader features))
  (:documentation "Something that holds tensors and computes with them."))

(defmethod print-object ((backend backend) stream)
  (print-unreadable-object (backend stream :type t)
    (when (slot-boundp backend 'name)
      (prin1 (backend-name backend) stream))))

(defgeneric capabilities (backend)
  (:documentation "The keywords for what BACKEND implements. Tier A is :TENSOR-FROM, :TO-ARRAY and
:SHAPE; B is :RESHAPE, :TRANSPOSE and :SLICE; C is :ADD, :MUL and :MM; D is :COPY and :AS-DTYPE.")
  (:method ((backend backend))
    '()))

(defun supports? (backend capability)
  "True if BACKEND declares CAPABILITY."
  (member capability (capabilities backend)))

(defun to-list (caps)
  (if (listp caps) caps (list caps)))

(defun missing-capabilities (backend caps)
  "Those of CAPS, a keyword or a list, that BACKEND does not declare, in order."
  (let ((declared (capabilities backend)))
    (remove-if (lambda (capability) (member capability declared)) (to-list caps))))

(defun require-capabilities (backend caps &key context)
  "Returns T if BACKEND declares all of CAPS. Otherwise signals NOT-IMPLEMENTED, naming CONTEXT."
  (let ((missing (missing-capabilities backend caps)))
    (when missing
      (cl:error 'not-implemented :backend backend :missing-capabilities missing :context context))
    t))

(defvar *registry* '()
  "Entries of (priority . backend), highest first. It is replaced, never changed, so that other
threads can read it at any time.")

(defun register-backend (backend &key (priority 0))
  "Adds BACKEND to the registry, even if it is there already, and returns it."
  (check-type backend backend)
  (check-type priority real)
  (setf *registry* (merge 'list (copy-list *registry*) (list (cons priority backend)) #'> :key #'car))
  backend)

(defun available-backends ()
  "The registered backends, highest priority first."
  (mapcar #'cdr *registry*))

(defun find-backend (key)
  "The backend of highest priority whose device type is the keyword KEY, or whose name is the string
KEY in any case. NIL if there is none."
  (etypecase key
    (keyword (find key (available-backends) :key #'device-type))
    (string (find key (available-backends) :key #'backend-name :test #'string-equal))))

(defun default-backend (&key (prefer '(:cuda :mlx :metal :cpu)) require)
  "Tries the backend of highest priority for each device type in PREFER, and returns the first that
has all the capabilities in REQUIRE. Signals NOT-IMPLEMENTED if none has."
  (dolist (device (to-list prefer))
    (let ((backend (find-backend device)))
      (when (and backend (null (missing-capabilities backend require)))
        (return-from default-backend backend))))
  (cl:error 'not-implemented :backend nil
                             :missing-capabilities (to-list require)
                             :context (format nil "tried ~{~S~^, ~}" (to-list prefer))))
