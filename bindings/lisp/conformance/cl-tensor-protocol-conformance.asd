;;;; This is apart from the protocol's own system so that it also runs on the original protocol.

(defsystem "cl-tensor-protocol-conformance"
  :description "Checks a backend against cl-tensor-protocol, tier by tier."
  :license "MIT OR Apache-2.0"
  :depends-on ("cl-tensor-protocol")
  :components ((:file "conformance")))
