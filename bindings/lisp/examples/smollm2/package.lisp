(defpackage #:tenon-examples.smollm2
  (:use #:cl)
  (:local-nicknames (#:a #:alexandria) (#:tn #:tenon))
  (:documentation "SmolLM2 generating text. Start at MAIN in generate.lisp, then read model.lisp.")
  (:export #:read-json #:field #:load-tokenizer #:encode #:decode
           #:load-model #:make-context #:feed #:generate #:main))
