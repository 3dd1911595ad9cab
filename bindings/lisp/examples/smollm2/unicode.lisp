;;;; The kinds of characters. Each Lisp knows another version of Unicode, and ECL no numbers but
;;;; digits, so past ASCII this asks PCRE2, as tenon-generate does.

(in-package #:tenon-examples.smollm2)

(cffi:define-foreign-library pcre2
  (:darwin (:or "libpcre2-8.0.dylib" "/opt/homebrew/lib/libpcre2-8.0.dylib"))
  (t "libpcre2-8.so.0"))

(defun pcre2-call (name)
  (unless (cffi:foreign-library-loaded-p 'pcre2)
    (cffi:load-foreign-library 'pcre2))
  (cffi:foreign-symbol-pointer (format nil "pcre2_~A_8" name) :library 'pcre2))

(defun ask-pcre2 (character)
  (macrolet ((pcre2 (name &rest arguments)
               `(cffi:foreign-funcall-pointer (pcre2-call ,name) () ,@arguments)))
    (cffi:with-foreign-objects ((status :int) (offset :size))
      (let* ((source "(*UTF)(\\p{L})|(\\p{N})|([\\p{Z}\\x85])")
             (none (cffi:null-pointer))
             (pattern (pcre2 "compile" :string source :size (length source) :uint32 0
                             :pointer status :pointer offset :pointer none :pointer))
             (match (pcre2 "match_data_create" :uint32 4 :pointer none :pointer)))
        (unwind-protect
             (cffi:with-foreign-string ((text bytes) (string character) :encoding :utf-8)
               ;; A match gives one more than the number of its group.
               (ecase (pcre2 "match" :pointer pattern :pointer text :size (1- bytes) :size 0
                             :uint32 0 :pointer match :pointer none :int)
                 (2 :letter) (3 :digit) (4 :space) (-1 :other)))
          (pcre2 "match_data_free" :pointer match :void)
          (pcre2 "code_free" :pointer pattern :void))))))

(defun kind (character)
  (let ((code (char-code character)))
    (cond ((> code 127) (ask-pcre2 character))
          ((alpha-char-p character) :letter)
          ((digit-char-p character) :digit)
          ((or (<= 9 code 13) (= code 32)) :space)
          (t :other))))
