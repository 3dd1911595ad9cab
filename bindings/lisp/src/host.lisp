;;;; Everything that differs between Lisp implementations.

(in-package #:tenon.internal)

#-(or sbcl ecl)
(error "Tenon runs on SBCL and ECL. To port it to ~A, extend host.lisp." (lisp-implementation-type))

(defmacro without-interrupts (&body body)
  "Holds back C-c and timeouts: one that unwound through the library would leave its locks taken.
BODY gives one value and must return normally, which spares SBCL's own macro's UNWIND-PROTECT."
  #+sbcl `(prog1 (let ((sb-sys:*interrupts-enabled* nil)
                       (sb-sys:*allow-with-interrupts* nil))
                   ,@body)
            (when sb-sys:*interrupt-pending*
              (take-pending-interrupt)))
  #+ecl `(values (mp:without-interrupts ,@body)))

#+sbcl
(defun take-pending-interrupt ()
  "SBCL's macro does so as it exits, unless its caller too is holding interrupts back."
  (sb-sys:without-interrupts))

(defmacro with-resource (acquire form &body release)
  "Runs ACQUIRE, FORM and RELEASE. Only FORM can be interrupted, so RELEASE is never missed."
  (destructuring-bind (hold allow) #+sbcl '(sb-sys:without-interrupts sb-sys:with-local-interrupts)
                                   #+ecl '(mp:without-interrupts mp:with-local-interrupts)
    `(,hold (unwind-protect (progn ,acquire (,allow ,form))
              ,@release))))

(defmacro read-sole-slot (object class reader)
  "Calls the generic READER of the one slot of CLASS. On SBCL a direct instance skips the dispatch,
of which a small op would need four."
  (declare (ignorable class))
  #+sbcl `(if (and (sb-kernel:%instancep ,object)
                   (eq (sb-kernel:%instance-layout ,object)
                       (load-time-value (sb-kernel:%instance-layout (make-instance ',class)) t)))
              (sb-mop:standard-instance-access ,object 0)
              (,reader ,object))
  #-sbcl `(,reader ,object))

(declaim (notinline touch))
(defun touch (object)
  (declare (ignore object))
  (values))

(defmacro keeping-alive ((&rest variables) &body body)
  "Stops the collector from taking the values of VARIABLES before BODY has returned."
  #+sbcl `(sb-sys:with-pinned-objects ,variables ,@body)
  #-sbcl `(multiple-value-prog1 (progn ,@body)
            ,@(loop for variable in variables collect `(touch ,variable))))

(declaim (inline nan-p infinity-p))
(defun nan-p (number)
  "Comparing a NaN would trap."
  (and (floatp number) (#+sbcl sb-ext:float-nan-p #+ecl ext:float-nan-p number)))

(defun infinity-p (number)
  (and (floatp number) (#+sbcl sb-ext:float-infinity-p #+ecl ext:float-infinity-p number)))

(defun array-storage (array)
  "The undisplaced array that holds the elements of ARRAY, and the index of the first of them."
  (let ((start 0))
    (loop (multiple-value-bind (target offset) (array-displacement array)
            (unless target
              (return (values #+sbcl (sb-ext:array-storage-vector array) #+ecl array start)))
            (setf array target)
            (incf start offset)))))

(defmacro with-pinned-storage ((pointer storage) &body body)
  "Binds POINTER to the elements of STORAGE, from ARRAY-STORAGE, which stay put during BODY."
  (a:with-gensyms (base)
    `(cffi:with-pointer-to-vector-data (,base ,storage)
       ;; ECL never moves an array, but after an ADJUST-ARRAY only this pointer holds the old one.
       (#+sbcl progn #+ecl keeping-alive #+ecl (,base)
        (let ((,pointer ,base))
          ,@body)))))

(defun heap-room ()
  "An upper bound on the bytes that a new Lisp array can take."
  #+sbcl (- (sb-ext:dynamic-space-size) (sb-kernel:dynamic-usage))
  #+ecl (let ((limit (ext:get-limit 'ext:heap-size)))
          (if (zerop limit) most-positive-fixnum limit)))

(defun executable-path ()
  "The running program's file, or NIL."
  #+sbcl (and sb-ext:*runtime-pathname* (sb-ext:native-pathname sb-ext:*runtime-pathname*))
  #+ecl (or (probe-file "/proc/self/exe") (probe-file (ext:argv 0))))

#+sbcl
(defun prepare-to-save ()
  "The saved addresses are wrong in a new process, so nothing may call the library before
RESTART-IN-NEW-PROCESS: neither a user's own hook, nor ours after a collection."
  (setf sb-ext:*after-gc-hooks* (remove 'sweep sb-ext:*after-gc-hooks*)
        sb-ext:*init-hooks* (cons 'restart-in-new-process
                                  (remove 'restart-in-new-process sb-ext:*init-hooks*))))

(defun install-hooks ()
  "ECL saves no images, and has no hook for collections: it sweeps as tensors are made."
  #+sbcl (pushnew 'sweep sb-ext:*after-gc-hooks*)
  #+sbcl (pushnew 'prepare-to-save sb-ext:*save-hooks*))
