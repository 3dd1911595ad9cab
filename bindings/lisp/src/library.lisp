;;;; Finding libtenon, and checking that it is one that we can use.

(in-package #:tenon.internal)

(defparameter *file-names* #+darwin '("libtenon.dylib") #-darwin '("libtenon.so.1" "libtenon.so"))

(defvar *system-folder*
  #.(uiop:pathname-parent-directory-pathname (or *compile-file-truename* *load-truename*))
  "The folder of the tenon.asd that this was compiled from.")

(defvar *checkout*
  (uiop:pathname-parent-directory-pathname
   (uiop:pathname-parent-directory-pathname *system-folder*))
  "The root of the repository, unless the system is an installed one.")

(defvar *library* nil
  "What dlopen returned, once every entry point is bound. It is never closed.")

(defvar *library-path* nil)

(defun dlopen (path)
  "The library's handle, or NIL and the loader's reason."
  (let* ((rtld-now 2)
         ;; Asked for first, since looking up a symbol clears the loader's error.
         (dlerror (cffi:foreign-symbol-pointer "dlerror")))
    (let ((handle (without-interrupts
                    (cffi:foreign-funcall "dlopen" utf-8-string path :int rtld-now :pointer))))
      (if (cffi:null-pointer-p handle)
          (values nil (cffi:foreign-funcall-pointer dlerror () utf-8-string))
          handle))))

(defun dlsym (handle path name)
  (let ((address (cffi:foreign-funcall "dlsym" :pointer handle :string name :pointer)))
    (when (cffi:null-pointer-p address)
      (fail 'tenon:library-error "~A has no function ~A, so it is not the libtenon that this ~
                                  system needs. Build or install Tenon again." path name))
    address))

(defun bind-entry-points (handle path)
  (let ((abi (cffi:foreign-funcall-pointer (dlsym handle path "tenon_abi_version") () :uint32)))
    (when (< abi +abi-version+)
      (fail 'tenon:library-error "~A has ABI version ~D, and this system needs ~D or later. ~
                                  Build or install Tenon again." path abi +abi-version+)))
  (loop for entry in *entry-points*
        for address in (loop for entry in *entry-points*
                             collect (dlsym handle path (entry-point-name entry)))
        do (setf (entry-point-address entry) address))
  (setf *library-path* path
        *library* handle))

(defun forget-library ()
  (setf *library* nil)
  (dolist (entry *entry-points*)
    (setf (entry-point-address entry) nil)))

(defun native-path (path)
  "A string is taken as the system spells it, with no wildcards."
  (typecase path
    (pathname (uiop:native-namestring (merge-pathnames path)))
    (string path)
    (t (fail 'tenon:argument-error "path is ~S; it must be a string or a pathname" path))))

(defun named-library ()
  ;; ECL's own GETENV would not decode UTF-8.
  (let ((path (cffi:foreign-funcall "getenv" :string "TENON_LIBRARY" utf-8-string)))
    (and (plusp (length path)) path)))

(defun file-exists-p (path)
  (zerop (cffi:foreign-funcall "access" utf-8-string path :int 0 :int)))

(defun open-file (path)
  ;; Without a slash, the loader would search its own path and not the current directory.
  (multiple-value-bind (handle reason) (dlopen (if (find #\/ path) path (format nil "./~A" path)))
    (unless handle
      (fail 'tenon:library-error "~A can't be loaded: ~A" path reason))
    (bind-entry-points handle path)))

(defun installed-folder ()
  "The prefix's folder of libraries, or NIL in a checkout. Installing writes down the way there."
  (a:when-let (file (probe-file (merge-pathnames "library-folder.txt" *system-folder*)))
    (format nil "~A~A/" (native-path *system-folder*) (uiop:read-file-line file))))

(defun places ()
  "The files to try, in order, each as (description . path)."
  (flet ((inside (description directory)
           (loop for name in *file-names*
                 collect (cons description (uiop:strcat (native-path directory) name)))))
    (append (a:when-let (path (named-library))
              (list (cons "from TENON_LIBRARY" path)))
            (a:when-let (program (executable-path))
              (inside "beside the executable" (uiop:pathname-directory-pathname program)))
            (a:if-let (folder (installed-folder))
              (inside "in the prefix" folder)
              (inside "in the checkout" (merge-pathnames "target/release/" *checkout*))))))

(defun search-for-library ()
  (let ((misses '()))
    (loop for (description . path) in (places)
          do (when (file-exists-p path)
               (return-from search-for-library (open-file path)))
             (push (format nil "~A: ~A" description path) misses))
    (dolist (name *file-names*)
      (multiple-value-bind (handle reason) (dlopen name)
        (when handle
          (return-from search-for-library (bind-entry-points handle name)))
        (push (format nil "on the system's library path: ~A" reason) misses)))
    (fail 'tenon:library-error
          "libtenon was not found. These were tried:~{~%  ~A~}~%~
           ~:[Run `make build` in ~A~;Install Tenon again~], or set TENON_LIBRARY to the ~
           library's path."
          (reverse misses) (installed-folder) (uiop:native-namestring *checkout*))))

(defun open-library (path)
  "Binds the entry points to the library at PATH, or to the first that is found."
  (cond (*library*
         (when (and path (string/= (native-path path) *library-path*))
           (fail 'tenon:library-error "~A is loaded already, and a Lisp can use only one libtenon"
                 *library-path*))
         ;; Reloading this system may have declared more functions.
         (bind-entry-points *library* *library-path*))
        (path
         (open-file (native-path path)))
        (t
         (search-for-library)
         (let ((named (named-library)))
           (when (and named (string/= named *library-path*))
             (warn "TENON_LIBRARY is ~A, which does not exist. ~A is used instead."
                   named *library-path*))))))
