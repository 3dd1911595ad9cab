;;;; The library's memory, which the Lisp's collector can't see and so would never hurry to free.

(in-package #:tenon.internal)

(defun tenon:memory-stats (&optional (backend tenon:*backend*))
  "A plist about BACKEND's allocator: the bytes :IN-USE, :CACHED, at their :PEAK and allowed by the
:LIMIT (0 for none), and the counts of :ALLOCATIONS and :CACHE-HITS."
  (ask-struct tenon-memory-info (%memory-stats backend)
              in-use cached peak limit allocations cache-hits))

(defun tenon:memory-limit (&optional (backend tenon:*backend*))
  "The most bytes that BACKEND may hold, or NIL for no limit. SETF sets it."
  (let ((limit (getf (tenon:memory-stats backend) :limit)))
    (and (plusp limit) limit)))

(defun (setf tenon:memory-limit) (bytes &optional (backend tenon:*backend*))
  (call %memory-set-limit backend (or bytes 0))
  bytes)

(defun tenon:trim-memory (&optional (backend tenon:*backend*))
  "Returns BACKEND's cached memory to the system, and starts its peak afresh."
  (call %memory-trim backend))

(defun bytes-in-use ()
  (loop for backend in *backends*
        ;; :AUTO's memory is the others'.
        when (and (open-handle backend) (not (eq (ctp:device-type backend) :auto)))
          sum (getf (tenon:memory-stats backend) :in-use)))

(defun threshold-above (bytes)
  "The margin grows with the live data, so that loading a large model takes few collections."
  (+ bytes (max (* 256 1024 1024) (floor bytes 2))))

(defvar *collection-threshold* (threshold-above 0))

(defun collect-if-due ()
  "Call after the collector has become the owner of a tensor."
  (let ((bytes (bytes-in-use)))
    (setf *collection-threshold*
          (cond ((<= bytes *collection-threshold*)
                 (min *collection-threshold* (threshold-above bytes)))
                (t (tenon:collect-garbage)
                   (threshold-above (bytes-in-use)))))))

(defconstant +between-looks+ (ceiling internal-time-units-per-second 500)
  "In this time, ops can fill only some tens of megabytes.")

(defun collect-if-lasting (scope)
  "Asking the library about its memory would slow a small op by a quarter, and even the clock by a
few percent. So a scope asks only when time has passed, and while none does, skips some readings."
  (declare (type scope scope))
  (let ((now (get-internal-real-time))
        (before (scope-looked scope)))
    (declare (fixnum now))
    (setf (scope-until-clock scope) 0)
    (cond ((null before)
           (setf (scope-looked scope) now))
          ((< (abs (- now before)) +between-looks+)
           (setf (scope-until-clock scope) 3))
          (t
           (setf (scope-looked scope) now)
           (watch-scopes)
           (collect-if-due)))
    nil))
