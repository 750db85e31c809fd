# A target for each table of docs/benchmarks.md. Finished cells are kept in RESULTS: delete it to
# measure again.
DATA ?= data
RESULTS ?= build/bench
WORKERS ?= 1
ONE_CORE ?= taskset --cpu-list 0
PEERS ?= build/peers

BENCH = $(BIN)/llmssl bench --seeds 0 --methods llm-ssl --curve-points 0 --workers $(WORKERS)
SPLITS = $(RESULTS)/splits
data_sets = $(addprefix $(DATA)/,$(1))

.PHONY: bench-recorded bench-default bench-speed bench-export bench-interfaces bench-scale bench-guarantees bench-calls bench-privacy bench-methods
.PRECIOUS: $(SPLITS)/%/test.csv

RECORDED_SETS := banking77_gpt4 agnews_gpt4 media_bias_gpt4 movie_reviews_gpt35 arxiv_cs_gpt35 isear_gpt35
RECORDED = $(BENCH) --teacher-column teacher

bench-recorded: .venv/installed
	$(RECORDED) $(call data_sets,$(RECORDED_SETS)) -o $(RESULTS)/recorded
	$(RECORDED) $(call data_sets,media_bias_gpt4 isear_gpt35) --seeds 1,2 -o $(RESULTS)/recorded
	$(RECORDED) $(DATA)/banking77_gpt4 --effort best --pool 0 -o $(RESULTS)/recorded-best
	$(RECORDED) $(DATA)/banking77_gpt35 --labels-per-class 0 --pool 0 --test-rows 2000 -o $(RESULTS)/no-labels

DEFAULT_SETS := airline banking77 clinc150 gnad_de trec6 ag_news imdb sms_spam amazon5
PEER_SCORES = $(foreach set,$(DEFAULT_SETS),$(SPLITS)/$(set)/setfit.json $(SPLITS)/$(set)/all-labels.json)

bench-default: .venv/installed $(PEER_SCORES)
	$(BENCH) $(call data_sets,$(DEFAULT_SETS)) --teacher none --effort quick -o $(RESULTS)/quick
	$(BENCH) $(DATA)/goemotions_multi --teacher none -o $(RESULTS)/multi-label
	$(BENCH) $(call data_sets,$(DEFAULT_SETS)) -o $(RESULTS)/default
	$(BENCH) $(call data_sets,airline banking77 clinc150 gnad_de trec6 ag_news) --methods teacher -o $(RESULTS)/teacher
	@grep -o '"accuracy": [0-9.]*' $(PEER_SCORES)

SPEED_SETS := isear_gpt35 movie_reviews_gpt35 media_bias_gpt4 banking77_gpt4 clinc150 sms_spam
SPEED_SPLITS = $(addprefix $(SPLITS)/,$(SPEED_SETS))

bench-speed: .venv/installed $(PEERS)/installed $(SPEED_SPLITS:%=%/test.csv)
	OMP_NUM_THREADS=1 $(ONE_CORE) $(BIN)/python benchmarks/speed.py $(PEERS)/bin/python $(SPEED_SPLITS)

bench-export: bench-speed
	cd examples/javascript && npm ci
	$(BIN)/python benchmarks/export_parity.py $(SPLITS)/banking77_gpt4 $(SPLITS)/isear_gpt35

bench-interfaces: bench-speed
	OMP_NUM_THREADS=1 $(BIN)/python benchmarks/interfaces.py $(SPLITS)/banking77_gpt4 $(DATA)/banking77

bench-scale: .venv/installed $(SPLITS)/banking77/test.csv
	$(ONE_CORE) $(BIN)/python benchmarks/scale.py $(DATA)/trec6 10000 40000 100000 1000000
	$(BIN)/llmssl train $(SPLITS)/banking77/train.csv --task $(DATA)/banking77/task.json -o $(RESULTS)/scale-model
	$(ONE_CORE) $(BIN)/python benchmarks/scale.py $(DATA)/banking77 100000 1000000 --predict $(RESULTS)/scale-model

GUARANTEE_SETS := banking77_gpt4 isear_gpt35 media_bias_gpt4 airline sms_spam goemotions goemotions_multi \
  agnews_gpt4 movie_reviews_gpt35 trec6 clinc150 arxiv_cs_gpt35
WHOLE_SETS := banking77_gpt4 isear_gpt35 airline sms_spam goemotions trec6 goemotions_multi movie_reviews_gpt35 clinc150
DRAWS = $(BIN)/python benchmarks/guarantees.py

bench-guarantees: .venv/installed
	mkdir -p $(RESULTS) && rm -f $(RESULTS)/draws.jsonl $(RESULTS)/whole.jsonl
	$(DRAWS) run $(RESULTS)/draws.jsonl $(call data_sets,$(GUARANTEE_SETS)) --draws 400:580
	$(DRAWS) run $(RESULTS)/draws.jsonl $(call data_sets,$(GUARANTEE_SETS)) --draws 580:604 --answered 0.25
	$(DRAWS) run $(RESULTS)/whole.jsonl $(call data_sets,$(WHOLE_SETS)) --draws 300:318 --whole quick
	$(DRAWS) run $(RESULTS)/whole.jsonl $(call data_sets,banking77_gpt4 isear_gpt35) --draws 0:2 --whole default \
	  --teacher strong --design 'per-class 20' --pool 2300
	$(DRAWS) summarise $(RESULTS)/draws.jsonl
	$(DRAWS) summarise $(RESULTS)/whole.jsonl

bench-calls: .venv/installed
	mkdir -p $(RESULTS)
	$(BIN)/python benchmarks/teacher_budget.py $(RESULTS)/calls.jsonl --plot $(RESULTS)/calls.png \
	  $(call data_sets,banking77_gpt35 isear_gpt35 movie_reviews_gpt35 agnews_gpt4)

PRIVACY_SETS := trec6 banking77 ag_news

bench-privacy: .venv/installed
	for minimum in 1 5; do \
	  echo "Minimum texts: $$minimum"; \
	  $(BENCH) $(call data_sets,$(PRIVACY_SETS)) --teacher none --all-tiers \
	    --recipe ngram.min_document_frequency=$$minimum -o $(RESULTS)/privacy-$$minimum || exit; \
	done

TUNED_METHODS := uda:anneal_labels=false,pi-model:unlabelled_weight=1,mean-teacher:unlabelled_weight=1,noisy-student:rounds=1

bench-methods: .venv/installed
	$(BENCH) $(call data_sets,trec6 airline) --methods all,$(TUNED_METHODS) --prompt names \
	  --student sentence-transformers/paraphrase-MiniLM-L3-v2 --steps 80 --pool 320 --test-rows 500 \
	  --batch-size 8 --unlabelled-batch-size 8 --float-scoring -o $(RESULTS)/methods

$(PEERS)/installed: benchmarks/peers/requirements.txt
	$(PYTHON) -m venv --clear $(PEERS)
	$(PEERS)/bin/pip install --quiet --no-compile --requirement $<
	touch $@

$(SPLITS)/%/test.csv: | .venv/installed
	$(BIN)/python benchmarks/write_splits.py $(DATA)/$(*F) $(@D)

# The published peers trained in bfloat16, except on the sets that are filtered out.
$(SPLITS)/%/setfit.json: $(SPLITS)/%/test.csv | $(PEERS)/installed
	$(PEERS)/bin/python benchmarks/peers/train_setfit.py $(@D) $(if $(filter-out gnad_de,$*),--bfloat16)

$(SPLITS)/%/all-labels.json: $(SPLITS)/%/test.csv | $(PEERS)/installed
	$(PEERS)/bin/python benchmarks/peers/train_all_labels.py $(@D) $(if $(filter-out gnad_de amazon5,$*),--bfloat16)
