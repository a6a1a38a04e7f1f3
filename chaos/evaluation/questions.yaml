task: questions
dataset_path: json
dataset_kwargs:
  data_files: evaluation/questions.jsonl
test_split: train
output_type: multiple_choice
doc_to_text: text
doc_to_choice: choices
doc_to_target: answer
metric_list:
  - metric: acc
    aggregation: mean
    higher_is_better: true
