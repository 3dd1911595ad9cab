(defsystem "tenon-examples"
  :description "K-means, a two-layer network, Viterbi decoding, and a language model."
  :license "MIT OR Apache-2.0"
  :depends-on ("tenon" "alexandria" "babel" "cffi" "yason")
  :components ((:file "k-means")
               (:file "two-layer")
               (:file "viterbi")
               (:module "smollm2"
                :serial t
                :components ((:file "package")
                             (:file "json")
                             (:file "unicode")
                             (:file "tokenizer")
                             (:file "model")
                             (:file "generate")))))
