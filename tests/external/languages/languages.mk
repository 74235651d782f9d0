# The TypeScript, browser, Go and Java clients. These targets need .ci/install-languages and
# .ci/install-browser.
.PHONY: test-languages lint-languages protos-languages bench-languages

CLIENT_PROTOS := protos/qport/v1/learner.proto protos/qport/v1/web.proto
NODE_MODULES := clients/typescript/node_modules/.package-lock.json
NODE_BIN := $(CURDIR)/clients/typescript/node_modules/.bin
JAVA_LIB := $(CURDIR)/clients/java/target/lib
DRIVER_SOURCES := $(CURDIR)/tests/external/languages/drivers
# Each driver is a project of its own, which takes its client the way the client's README says.
DRIVER_BUILD := $(CURDIR)/tests/external/languages/build
DRIVERS := $(foreach language,typescript browser go java,$(DRIVER_BUILD)/$(language)/driver)

test-languages: $(DEV) lint-languages $(DRIVERS)
	$(BIN)/pytest -q -n 2 --dist worksteal tests/external/languages

lint-languages: $(NODE_MODULES)
	$(NODE_BIN)/buf lint protos
	cd clients/typescript && npm run --silent lint
	cd clients/browser && $(NODE_BIN)/biome ci --indent-style=space --line-width=100 racers
	cd clients/go && go vet ./... && gofmt -d . $(DRIVER_SOURCES)
	cd clients/java && mvn --batch-mode --quiet checkstyle:check

# What is generated and committed, so that its users need no tools: Go's code, and the browser's file.
protos-languages: $(NODE_MODULES)
	cd clients/go && $(NODE_BIN)/buf generate
	cd clients/typescript && npm run --silent build && npm run --silent bundle > ../browser/qport.js

bench-languages: $(DEV) $(DRIVERS)
	$(BIN)/python -m benchmarks.speed.languages

$(NODE_MODULES): clients/typescript/package-lock.json
	cd clients/typescript && npm ci --silent

$(DRIVER_BUILD)/typescript/driver: $(wildcard $(DRIVER_SOURCES)/*.ts) $(NODE_MODULES) $(CLIENT_PROTOS) \
		examples/policy.ts $(wildcard clients/typescript/src/*.ts clients/typescript/examples/*.ts)
	rm -rf $(@D) && mkdir -p $(@D) && cp $(DRIVER_SOURCES)/*.ts $(@D)
	cd clients/typescript && npm pack --silent --pack-destination $(@D)
	cd $(@D) && echo '{"type": "module"}' > package.json
	cd $(@D) && npm install --silent --prefer-offline ./qport-*.tgz @types/node@20
	cd $(@D) && $(NODE_BIN)/tsc --strict --module nodenext --types node driver.ts
	printf '#!/bin/sh\nexec node "$(@D)/driver.js"\n' > $@ && chmod +x $@

$(DRIVER_BUILD)/browser/driver: $(DRIVER_BUILD)/typescript/driver clients/browser/qport.js
	mkdir -p $(@D) && cp $(<D)/obey.js clients/browser/qport.js $(@D)
	echo '<script src="qport.js"></script>' > $(@D)/index.html
	printf '#!/bin/sh\nPYTHONPATH="$(CURDIR)/tests" exec "$(CURDIR)/$(BIN)/python" "$(DRIVER_SOURCES)/browser.py"\n' > $@
	chmod +x $@

$(DRIVER_BUILD)/go/driver: $(DRIVER_SOURCES)/driver.go clients/go/go.mod \
		$(wildcard clients/go/*.go clients/go/gen/qport/v1/*.go)
	rm -rf $(@D) && mkdir -p $(@D) && cp $< $(@D)
	cd $(@D) && go mod init driver && go mod edit -replace qport=$(CURDIR)/clients/go && go get qport
	cd $(@D) && go build

$(DRIVER_BUILD)/java/driver: $(DRIVER_SOURCES)/Driver.java clients/java/pom.xml $(CLIENT_PROTOS) \
		$(wildcard clients/java/src/main/java/qport/*.java)
	cd clients/java && mvn --batch-mode --quiet package
	javac -cp "$(JAVA_LIB)/*" -d $(@D) $<
	printf '#!/bin/sh\nexec java -cp "$(JAVA_LIB)/*:$(@D)" Driver\n' > $@ && chmod +x $@
