;;;; Finding the library, and what takes a fresh Lisp to show.

(in-package #:tenon.test)

(defun run (command)
  "All that COMMAND prints. It must succeed."
  (multiple-value-bind (output errors status)
      (uiop:run-program command :output :string :error-output :output :ignore-error-status t)
    (declare (ignore errors))
    (is (eql 0 status) "~S failed:~%~A" command output)
    output))

(defun run-lisp (script &rest environment)
  "Runs a file of test/programs/ in a new Lisp of this kind."
  (run `("env" ,@environment
               ,(uiop:native-namestring (asdf:system-relative-pathname "tenon" "scripts/lisp.sh"))
               #+sbcl "sbcl" #+ecl "ecl"
               ,(uiop:native-namestring
                 (asdf:system-relative-pathname "tenon"
                                                (format nil "test/programs/~A.lisp" script))))))

(defun says (text output)
  (is-true (search text output) "~S is not in:~%~A" text output))

(test a-missing-library-says-where-it-looked
  (let ((internal::*file-names* '("libabsent.so")))
    (cffi:foreign-funcall "setenv" :string "TENON_LIBRARY" :string "/absent/lib.so" :int 1 :int)
    (unwind-protect
         (dolist (text '("from TENON_LIBRARY: /absent/lib.so" "beside the executable: /"
                         "target/release/libabsent.so" "system's library path" "`make build`"))
           (refuses tn:library-error text (internal::search-for-library)))
      (cffi:foreign-funcall "setenv" :string "TENON_LIBRARY" :string (tn:load-library) :int 1 :int))))

(test a-wrong-library-is-refused
  (with-folder (folder)
    (flet ((library (name source)
             (a:write-string-into-file source (in folder "source.c") :if-exists :supersede)
             (run (list "cc" "-shared" "-fPIC" "-o" (in folder name) (in folder "source.c")))
             (in folder name)))
      (loop for (text path)
              in `(("has ABI version 0" ,(library "old" "int tenon_abi_version(void) { return 0; }"))
                   ("has no function tenon_"
                    ,(library "new" "int tenon_abi_version(void) { return 9999; }"))
                   ("has no function tenon_abi_version" ,(library "other" "int other;"))
                   ("can't be loaded" ,(in folder "source.c")))
            do (refuses tn:library-error text (internal::open-file path))
               (refuses tn:library-error "loaded already" (tn:load-library path)))))
  (holds 3 (tn:add 1 2)))

(test reloading-registers-nothing-twice
  (says "1 CPU, the same one, and the old tensor gives 2" (run-lisp "reload")))

(test dropped-tensors-stay-under-a-gigabyte-and-a-half
  (let* ((output (run-lisp "drop-tensors"))
         (peak (parse-integer output :start (+ 5 (search "peak " output)) :junk-allowed t)))
    (is (< 100000000 peak 1500000000))))

#+sbcl
(test control-c-leaves-everything-working
  (says "interrupted 5 times, and the product is 600.0" (run-lisp "control-c" "TENON_THREADS=2")))

#+sbcl
(test a-saved-executable-finds-the-library-beside-it
  (with-folder (folder)
    (let ((original (in folder "original.so"))
          (beside (in folder "libtenon-moved.so"))
          (program (list "env" "-u" "TENON_LIBRARY" (in folder "program"))))
      (uiop:copy-file (tn:load-library) original)
      (run-lisp "save" (format nil "TENON_LIBRARY=~A" original)
                (format nil "PROGRAM=~A" (in folder "program")))
      (rename-file original (in folder "hidden.so"))
      (says "LIBRARY-ERROR: libtenon was not found" (run program))
      (rename-file (in folder "hidden.so") beside)
      (let ((output (run program)))
        (says (format nil "3 from ~A, on 1 CPU" beside) output)
        (says "The jit gives -5" output)
        (says "HANDLE-ERROR: a was made before this image was saved" output)))))
