# Everything is built and run in a Debian 13 root of its own: see docs/building.md.
# Each target enters it once, so that sudo asks at the start and never an hour in.
in_root := build/enter

.PHONY: help run test lint unit kernel e2e fuzz openqa kubernetes conformance bench latency kubelet kata image lab upgrade root
.DEFAULT_GOAL := image
.NOTPARALLEL:

help: ## List the targets
	@sed -n 's/^\([a-z0-9]*\):.* ## /\1\t/p' Makefile

run: root ## Boot a lab node, start 7 pods with VFs, show their traffic and timeline, and shut down
	@$(in_root) sh -c 'build/outputs lab && exec out/bin/demo'

test: root ## Run the linters, the unit tests, the kernel's, the end-to-end tests and the openQA scenarios "boot" and "update"
	@$(in_root) build/test lint unit kernel e2e openqa

lint: root ## Run the linters
	@$(in_root) build/test lint

unit: root ## Run the unit tests
	@$(in_root) build/test unit

kernel: root ## Run fastiovd's tests on a kernel with KASAN and lockdep
	@$(in_root) build/test kernel

e2e: root ## Run the end-to-end tests, or with RUN=pattern some of them
	@$(in_root) env RUN="$$RUN" build/test e2e

fuzz: root ## Run each fuzz target for 10 s, or FOR=5m; with RUN=pattern some of them
	@$(in_root) build/fuzz "$${FOR:-10s}" "$$RUN"

openqa: root ## Run the openQA scenarios, or with SCENARIO=name one
ifeq ($(SCENARIO),kubernetes)
	@$(MAKE) --no-print-directory kubernetes
else ifneq ($(filter tenants migrate,$(SCENARIO)),)
	@$(in_root) sh -c 'build/outputs lab && exec go test -v -tags cluster -count 1 -timeout 40m ./lab/$(SCENARIO)'
else
	@$(in_root) sh -c 'build/outputs tests && exec openqa/run $${0:+"$$0"}' "$$SCENARIO"
endif

kubernetes: root ## Test two nodes under a real control plane, whose programs are in KUBERNETES=folder
	@FASTIOV_INPUT="$$KUBERNETES" $(in_root) lab/cluster/run /input "$$RUN"

conformance: root ## Run critest for runc and for fastiov, or with RUN=pattern some of its specs
	@$(in_root) sh -c 'build/outputs lab && exec out/bin/conformance --programs="$$(build/product critest)" --focus="$$0"' "$$RUN"

bench: root $(if $(KATA),kata) ## Time bursts of pods into out/bench: with FULL=1 in every experiment, with ONLY=name in one
	@$(in_root) sh -c 'build/outputs lab && exec out/bin/bench "$$@"' bench --full="$${FULL:-0}" --only="$$ONLY" \
		$(if $(KATA),--kata=out/extensions) --commit="$$(git describe --always --dirty --abbrev=40 2>/dev/null)"

image: root ## Build out/fastiov.raw, and the release files in out/release
	@$(in_root) build/outputs image

latency: root ## Compare the node, an ordinary pod and a dedicated one, into out/bench/latency.json
	@$(in_root) sh -c 'build/outputs lab && exec out/bin/latency'

kubelet: root ## Pack the kubelet in KUBERNETES=folder as a signed extension, into out/extensions
	@FASTIOV_INPUT="$$KUBERNETES" $(in_root) build/extension kubelet /input out/extensions

kata: root ## Pack the unpacked Kata release in KATA=folder in the same way
	@FASTIOV_INPUT="$$KATA" $(in_root) build/extension kata /input out/extensions

lab: root ## Build out/bin/lab, and all that it needs
	@$(in_root) build/outputs lab

upgrade: ## Take Debian's newest packages and sources into the next build
	@build/make-root --upgrade

root:
	@build/make-root
