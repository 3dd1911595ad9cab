;;;; Load this to let ASDF find the systems under this folder.

(require :asdf)

;; Where the libraries come from Quicklisp, and the Lisp was started without its init file.
(let ((quicklisp (merge-pathnames "quicklisp/setup.lisp" (user-homedir-pathname))))
  (when (and (not (asdf:find-system "cffi" nil)) (probe-file quicklisp))
    (load quicklisp)))

(let ((here (uiop:pathname-directory-pathname *load-truename*)))
  (dolist (folder '("" "protocol/" "conformance/" "examples/"
                    "backends/cuda/" "backends/hip/" "backends/mlx/"))
    ;; At the end, so that what the user has put there already comes first.
    (setf asdf:*central-registry*
          (remove-duplicates (append asdf:*central-registry* (list (merge-pathnames folder here)))
                             :test #'equal :from-end t))))
