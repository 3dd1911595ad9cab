# The entry points. The work is in scripts/, CMakeLists.txt and cargo.

# A folder with a Hugging Face model for `make demo`, in place of the one that it downloads.
MODEL =
export MODEL

.PHONY: build demo test bench lint header clean help
.NOTPARALLEL:
MAKEFLAGS += --no-print-directory

build: ## the library in target/release/, and the programs in build/bin/
	@scripts/setup.sh build
	@scripts/build.sh

demo: build ## run the examples, then a language model (MODEL=folder names your own)
	@scripts/demo.sh

test: ## every test (PARTS="rust hosts emulated" picks some)
	@scripts/test.sh $(PARTS)

bench: build ## time Tenon beside OpenBLAS and ggml
	@benches/run.sh

lint: ## formatters, linters and the header drift check (PARTS="rust c" picks some)
	@scripts/lint.sh $(PARTS)

header: ## regenerate include/tenon.h
	cargo run -q -p tenon-header

clean: ## remove what was built; downloads stay in the cache
	rm -rf build target

help: ## this list
	@sed -n 's/^\([a-z]*\):.*## /make \1: /p' Makefile
