#include "app/cli/Help.h"

#include <map>

namespace halfwise {

std::string examplesFor(std::string_view command)
{
    static const std::map<std::string_view, std::string_view> examples{{"", R"(
  halfwise                                  the window
  halfwise google/flan-t5-small             the window, on a model
  halfwise mixed.h5 pure.h5                 the window, with the curves of two records
  halfwise watch -- python train.py         the first NaN in your own program
  halfwise inspect model.safetensors --stats
  halfwise run google/flan-t5-small --preset fp16
  halfwise convert last.ckpt --set state_dict=bf16 -o last-bf16.ckpt
  halfwise run --help                       each command has examples of its own)"},
                                                                       {"inspect", R"(
  halfwise inspect model.safetensors
  halfwise inspect last.ckpt --stats        what fp16 and bf16 would do to each tensor)"},
                                                                       {"diff", R"(
  halfwise diff my-llm my-llm-int4          what quantising did to each weight
  halfwise diff last.ckpt model.safetensors through prefixes such as state_dict.
  halfwise diff llm-f16.gguf llm-q4_k_m.gguf --all)"},
                                                                       {"attach", R"(
  halfwise attach model.py --weights best.pth --inputs val.npz --python .venv
  halfwise run best_source.py:build --python .venv --autocast bf16)"},
                                                                       {"capture", R"(
  halfwise capture timm:resnet18.a1_in1k -o resnet.pt2
  halfwise capture distilbert/distilgpt2 --data lines.txt --train -o gpt.pt2)"},
                                                                       {"run", R"(
  halfwise run example:lstm_state           an everyday failure; 'example:' alone lists them
  halfwise run google/flan-t5-small --preset fp16 --report t5.html
  halfwise run google/flan-t5-small --preset fp16 --operations 'encoder.block.7.*'
  halfwise run resnet.pt2 --set '*=fp16' --set type:BatchNorm2d=fp32 --save-plan plan.json
  halfwise run llama.pt2 --preset bf16 --engine 'ssh gpu1 halfwise/bin/halfwise-engine')"},
                                                                       {"evaluate", R"(
  halfwise evaluate distilbert/distilgpt2 --preset fp16 --data lines.txt
  halfwise evaluate my-chat-model --preset bf16 --data chats.jsonl --metric generation --report replies.html
  halfwise evaluate timm:resnet18.a1_in1k --plan plan.json --data val/ --require 'accuracy>=0.7'
  halfwise evaluate mine.py:build --preset bf16 --metric mine.py:dice --csv samples.csv)"},
                                                                       {"train", R"(
  halfwise train distilbert/distilgpt2 --preset bf16 --lr 5e-5 --steps 50 --record pure.h5
  halfwise train distilbert/distilgpt2 --autocast fp16 --loss-scale dynamic --lr 5e-5 --report mixed.html)"},
                                                                       {"watch", R"(
  halfwise watch --record run.h5 -- python train.py --any --flags
  halfwise watch --every 10 --stop-on-fault -- torchrun --nproc-per-node 8 train.py
  halfwise watch --plan plan.json --window -- python train.py)"},
                                                                       {"search", R"(
  halfwise search google/flan-t5-small --target fp16 --tolerance 0.002 -o plan.json
  halfwise search google/flan-t5-small --max-bytes 160MB --pin lm_head=fp32 -o plan.json
  halfwise search my-classifier --target bf16 --data dev.csv --require 'agreement>=0.999' -o plan.json
  halfwise search my-llm --budget 127MB --rounding gptq --data chats.jsonl -o plan.json)"},
                                                                       {"formats", R"(
  halfwise formats HuggingFaceTB/SmolLM2-135M-Instruct --data lines.txt
  halfwise formats my-llm --formats int8+a,fp8,nvfp4 --layers '*.11.mlp.down_proj')"},
                                                                       {"bench", R"(
  halfwise bench timm:resnet18.a1_in1k --preset bf16
  halfwise bench best_source.py:build --python .venv --plan plan.json --train)"},
                                                                       {"compare", R"(
  halfwise compare google/flan-t5-small stored fp16 bf16 plan.json
  halfwise compare timm:resnet18.a1_in1k bf16 bf16,norms-fp32 --measure --report plans.html)"},
                                                                       {"report", R"(
  halfwise report pure.h5 --all
  halfwise report run.h5 --report run.html --csv modules.csv)"},
                                                                       {"convert", R"(
  halfwise convert resnet50.safetensors --preset fp16,norms-fp32 -o resnet50-half.safetensors
  halfwise convert last.ckpt --set state_dict=bf16 -o last-bf16.ckpt
  halfwise convert my-llm --set '*=int4_g64_asym' --rounding gptq --data lines.txt -o my-llm-int4
  halfwise convert google/flan-t5-small --plan plan.json --verify -o flan-t5-mixed)"},
                                                                       {"cache", R"(
  halfwise cache
  halfwise cache --clear                    PyTorch and the hub's downloads stay)"},
                                                                       {"doctor", R"(
  halfwise doctor
  halfwise doctor --install                 once, after installing the package
  halfwise doctor --python .venv
  halfwise doctor --engine 'ssh gpu1 halfwise/bin/halfwise-engine')"}};
    return "Examples:" + std::string(examples.at(command)) +
           "\n\nExit status: 0 done, 1 the plan is unsafe, 2 bad input or usage, 3 the engine or the system failed.";
}

} // namespace halfwise
