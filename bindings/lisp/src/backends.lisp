;;;; One object for each of the library's backends, and their place in the protocol's registry.

(in-package #:tenon.internal)

(defclass tenon:backend (ctp:backend)
  ((handle :initarg :handle :initform nil :accessor open-handle
           :documentation "NIL in a saved image that has started where this backend is unusable.")
   (capabilities :initform nil :accessor known-capabilities))
  (:documentation "One of libtenon's backends. The function TENON:BACKEND finds one."))

(defvar tenon:*backend* :cpu
  "Where new tensors go when no :BACKEND is given. Anything that TENON:BACKEND takes.")

(defvar *backends* '()
  "Every backend that has been opened. They are kept for good, since the registry can't drop one.")

(defvar *backends-lock* (bt:make-recursive-lock "Tenon's backends"))

(defmethod ctp:device-type ((backend tenon:backend))
  ;; This keeps CTP:DEFAULT-BACKEND off a GPU that only the machine that saved the image had.
  (if (open-handle backend) (call-next-method) :unavailable))

(defun kind-keyword (kind)
  (a:switch (kind :test #'=)
    (+kind-cpu+ :cpu) (+kind-hip+ :hip) (+kind-cuda+ :cuda) (+kind-mlx+ :mlx) (+kind-auto+ :auto)
    (t :unknown)))

(defmacro ask-backend-info (call)
  `(backend-description (ask-struct tenon-backend-info ,call
                                    name kind usable reason device architecture features
                                    memory wave-size)))

(defun backend-description (info)
  (destructuring-bind (&key name kind usable reason device architecture features memory wave-size)
      info
    (list* :name name :device-type (kind-keyword kind)
           (if (eql usable 0)
               (list :usable nil :reason reason)
               (list :usable t :device device :architecture architecture
                     :features (remove "" (uiop:split-string features) :test #'string=)
                     :memory memory :wave-size wave-size)))))

(defun tenon:list-backends ()
  "A plist for every backend that the library knows, with :NAME, :DEVICE-TYPE and :USABLE. A usable
one also has :DEVICE, :ARCHITECTURE, :FEATURES, :MEMORY and :WAVE-SIZE, and any other has :REASON."
  (loop for index below (call %backend-count :out)
        collect (ask-backend-info (%backend-at index))))

(defun register (backend)
  "The protocol's own reference backend has priority -100, and ours must outrank it."
  (unless (member backend (ctp:available-backends))
    (ctp:register-backend backend :priority (case (ctp:device-type backend)
                                              (:auto 0)
                                              (:cpu 10)
                                              (t 100)))))

(defun intern-backend (handle)
  (bt:with-recursive-lock-held (*backends-lock*)
    (or (find handle *backends* :key #'open-handle)
        (let* ((info (ask-backend-info (%backend-describe (:raw handle))))
               (name (getf info :name))
               (backend (or (find name *backends* :key #'ctp:backend-name :test #'string=)
                            (make-instance 'tenon:backend))))
          (reinitialize-instance backend
                                 :handle handle :name name :device (getf info :device-type)
                                 :features (a:remove-from-plist info :name :device-type :usable))
          (pushnew backend *backends*)
          (register backend)
          backend))))

(defun register-usable-backends ()
  (dolist (info (tenon:list-backends))
    (when (getf info :usable)
      (register (tenon:backend (getf info :name))))))

(defun forget-backend-handles ()
  (dolist (backend *backends*)
    (setf (open-handle backend) nil
          (known-capabilities backend) nil)))

(defun tenon:backend (designator)
  "The backend for a keyword or a string such as :CPU, :GPU or \"cuda:1\", or for itself. If it can't
be used here, signals UNAVAILABLE-ERROR with the reason."
  (typecase designator
    (tenon:backend
     (if (open-handle designator) designator (tenon:backend (ctp:backend-name designator))))
    ((or keyword string)
     (or (find-if (lambda (backend)
                    (and (open-handle backend) (string-equal designator (ctp:backend-name backend))))
                  *backends*)
         (intern-backend (call %backend-open (string-downcase designator) :out))))
    (ctp:backend
     (fail 'tenon:backend-error "backend is ~S, which is not Tenon's" designator))
    (t
     (fail 'tenon:argument-error "backend is ~S; it must be a backend, a keyword or a string"
           designator))))

(defun backend-handle (designator)
  (open-handle (tenon:backend designator)))

(defun tenon:backend-available-p (designator)
  "T if the backend can be used on this machine. Otherwise NIL, and the reason as a second value."
  (handler-case (and (tenon:backend designator) t)
    ((or tenon:unavailable-error tenon:device-error) (condition)
      (values nil (tenon:error-message condition)))))

(defun tenon:best-backend (&key require)
  "The first of Tenon's usable GPUs that has the capabilities in REQUIRE, or else its CPU. Unlike
CTP:DEFAULT-BACKEND, this considers :HIP. Signals CTP:NOT-IMPLEMENTED if the CPU lacks one too."
  (ensure-library)
  (or (find-if (lambda (backend)
                 (and (typep backend 'tenon:backend)
                      (not (member (ctp:device-type backend) '(:cpu :auto :unavailable)))
                      (null (ctp:missing-capabilities backend require))))
               (ctp:available-backends))
      (let ((cpu (tenon:backend :cpu)))
        (ctp:require-capabilities cpu require :context 'tenon:best-backend)
        cpu)))

(defun tenon:synchronize (&optional (backend tenon:*backend*))
  "Waits for the work that is queued on BACKEND. Reading a tensor waits by itself."
  (call %synchronize backend))

(defun tenon:thread-count ()
  "How many threads may work on one CPU op. SETF it to 0 for the default."
  (call %get-threads :out))

(defun (setf tenon:thread-count) (count)
  (call %set-threads count)
  count)
