// The levels of a model's graph and their layout, on traces that are built by hand.

#include "core/analysis/OperationLog.h"
#include "core/base/Text.h"
#include "core/diagram/DiagramLayout.h"

#include <QRectF>
#include <QTest>

#include <random>

using namespace halfwise;

namespace {

using Values = std::vector<ValueId>;

/// Records a model that takes the inputs "x" and "mask", and what a run of it measures.
class SketchedModel
{
public:
    using Body = std::function<ValueId(const Values& arguments)>;
    /// The peak of a result that the engine does not measure, such as an empty tensor or a view of a weight.
    static constexpr double kUnmeasured = 0;

    std::vector<BatchInput> batch{{"x", {DType::Fp32}}, {"mask", {DType::Bool}}};
    std::vector<double> inputPeaks{1, 1};

    SketchedModel() : m_trace(m_graph->traces.emplace_back()) { m_checkpoint->hasGraph = true; }

    /// Records a call of the module with that path, in the call that is under way.
    ValueId call(const std::string& path, const std::string& type, Values arguments, const Body& body)
    {
        if (std::ranges::count(m_checkpoint->modules, path, [](const auto& known) { return known.path; }) == 0)
            m_checkpoint->modules.push_back({path, type});
        const std::size_t outer = m_call;
        const std::size_t inner = m_call = m_trace.addCall(*ModuleTree(m_checkpoint).findModule(path), outer);
        m_trace.calls[inner].key = inner;
        for (int position = 0; ValueId & argument : arguments)
            argument = m_trace.addCrossing(inner, Value::Origin::Argument, argument, {position++}, "");
        const ValueId result = body(arguments);
        m_call = outer;
        return m_trace.addCrossing(inner, Value::Origin::Result, result, {0}, "");
    }

    /// Records an operator call whose result reaches `peak` in the reference.
    ValueId apply(const std::string& name, const Values& operands, double peak = 1)
    {
        const std::size_t index = m_trace.operations.size();
        const ValueId result = m_trace.addValue({Value::Origin::Operation, index, m_call});
        m_trace.calls[m_call].items.push_back({false, index});
        m_trace.operations.push_back({.target = "aten." + name + ".default",
                                      .operands = operands,
                                      .results = {result},
                                      .source = "model.py:" + name});
        m_peaks.push_back(peak);
        return result;
    }

    /// Records the model's own cast, such as `x.long()`.
    ValueId convert(ValueId operand, DType dtype)
    {
        const ValueId result = apply("to", {operand});
        m_trace.operations.back().tracedDType = dtype;
        return result;
    }

    ValueId leaf(const std::string& path, const Values& arguments, double peak = 1)
    {
        return call(path, "Linear", arguments, [&](const Values& inner) { return apply("linear", inner, peak); });
    }

    /// Records `x + fc(x)`, whose sum reaches `peak`.
    ValueId block(const std::string& path, const Values& arguments, double peak = 1)
    {
        return call(path, "Block", arguments, [&](const Values& inner) {
            return apply("add", {inner[0], leaf(path + ".fc", inner)}, peak);
        });
    }

    ModelFlow finish(const Body& forward)
    {
        const Values inputs{m_trace.addValue({Value::Origin::Input, 0}), m_trace.addValue({Value::Origin::Input, 1})};
        m_trace.outputs = {call("", "Model", inputs, forward)};
        m_trace.outputNames = {"logits"};
        m_checkpoint->inputs = {batch[0].name};
        m_graph->tree = std::make_shared<ModuleTree>(m_checkpoint);
        m_graph->forms = {{}};
        m_graph->batches = {{0, batch}};
        return ModelFlow(m_graph);
    }

    /// Returns a report in which each result and each cast that its dtype cannot hold is an overflow.
    RunReport run(const Plan& plan) const
    {
        const Resolution resolution = resolve(plan, *m_graph->tree);
        const Program program = Program::link(*m_graph, 0, plan, false);
        RunReport report;
        for (const Module& module : m_graph->tree->modules())
            report.modules.push_back({module.path, module.type, resolution.dtypeOf(report.modules.size())});
        Tensors tensors;
        for (std::size_t input = 0; input < batch.size(); ++input)
            tensors[program.steps[0].operands[input]] = {batch[input].data.dtype, inputPeaks[input]};
        PassMeasurement measured(program.steps.size());
        PassMeasurement reference(program.steps.size());
        Counterparts counterparts;
        for (std::size_t index = 0; index < program.steps.size(); ++index) {
            const Step& step = program.steps[index];
            ModuleReport& module = report.modules[step.module];
            counterparts.emplace_back(index);
            Finding finding{
                .module = module.path, .op = std::string(step.operatorName()), .source = std::string(step.source)};
            for (const std::size_t i : execute(step, module.dtype, tensors)) {
                const auto [dtype, peak] = tensors[step.results[i]];
                const bool overflows = measure(measured[index], dtype, peak);
                if (step.operation) {
                    measure(reference[index], DType::Fp32, peak);
                    module.order = module.order.value_or(index);
                }
                module.headroom =
                    std::min(module.headroom.value_or(HUGE_VAL), overflows ? 0 : limitsOf(dtype).largest / peak);
                if (overflows && index == 0)
                    finding.inputs.push_back(batch[i].name);
            }
            if (finding.op.starts_with("aten.flatten")) // a view only inherits its infinities
                measured[index].diagnosis.reset();
            if (measured[index].diagnosis)
                report.findings.push_back(finding);
        }
        OperationLog log;
        log.add(*m_graph->tree, {program, measured, &program, &reference, &counterparts});
        report.operations = log.operations();
        return report;
    }

private:
    struct Tensor {
        DType dtype;
        double peak;
    };
    using Tensors = std::map<std::size_t, Tensor>; ///< By slot.

    /// Gives a step's results their tensors, and returns the positions of those that the engine would measure.
    Values execute(const Step& step, DType moduleDType, Tensors& tensors) const
    {
        Values positions;
        for (std::size_t i = 0; i < step.results.size(); ++i) {
            Tensor& result = tensors[step.results[i]];
            if (step.operation) {
                result = {step.operation->tracedDType.value_or(moduleDType),
                          m_peaks[static_cast<std::size_t>(step.operation - m_trace.operations.data())]};
            } else {
                result = tensors[step.operands[i]];
                const DType cast = step.passages[i].cast.value_or(result.dtype);
                if (!isPlanDType(result.dtype) || std::exchange(result.dtype, cast) == cast)
                    continue;
            }
            if (isPlanDType(result.dtype) && result.peak != kUnmeasured)
                positions.push_back(i);
        }
        return positions;
    }

    /// Adds a tensor to a step's results, and returns whether it overflows.
    static bool measure(StepMeasurement& step, DType dtype, double peak)
    {
        const bool overflows = peak > limitsOf(dtype).largest;
        step.dtype = dtype;
        step.results.add(std::min(peak, 1.0));
        step.results.add(overflows ? HUGE_VAL : peak);
        if (overflows)
            step.diagnosis = StepDiagnosis{.roundedToInfinity = 1};
        return overflows;
    }

    std::shared_ptr<Checkpoint> m_checkpoint = std::make_shared<Checkpoint>();
    std::shared_ptr<Graph> m_graph = std::make_shared<Graph>();
    Trace& m_trace;
    std::size_t m_call = Trace::kOutside;
    std::vector<double> m_peaks; ///< By operation.
};

/// Records an encoder with a block for each peak, a norm that makes the values small again, and a head.
ModelFlow encoderModel(SketchedModel& model, const std::vector<double>& peaks)
{
    return model.finish([&](const Values& inputs) {
        const ValueId encoded = model.call("encoder", "Encoder", inputs, [&](const Values& inner) {
            ValueId x = inner[0];
            for (std::size_t index = 0; index < peaks.size(); ++index)
                x = model.block("encoder.block." + std::to_string(index), {x}, peaks[index]);
            return model.leaf("encoder.norm", {x});
        });
        return model.leaf("head", {encoded});
    });
}

/// A diagram of one level, in words.
struct Level {
    Level(const ModelFlow& modelFlow, const std::string& path, const Plan& plan = {}, const RunMarks& marks = {},
          const std::set<std::size_t>& unfolded = {})
        : flow(modelFlow), resolution(resolve(plan, flow.tree())),
          diagram(diagramOf(flow, flow.tree().findModule(path).value(), resolution, marks, unfolded))
    {
    }

    QString nameOf(std::size_t index) const
    {
        const DiagramNode& node = diagram.nodes[index];
        QStringList parts;
        for (const std::size_t step : node.kind == DiagramNode::Kind::Operations ? node.steps : Values())
            parts += QString::fromStdString(std::string(flow.operatorAt(step)));
        for (const std::size_t module : node.kind == DiagramNode::Kind::Module ? node.modules : Values())
            parts += QString::fromStdString(flow.tree().modules()[module].path).section('.', -1);
        return parts.isEmpty() ? QString::fromStdString(node.name) : parts.join('+');
    }

    /// Returns the nodes, with "!" after the one that holds the first cause.
    QString nodes() const
    {
        QStringList names;
        for (std::size_t index = 0; index < diagram.nodes.size(); ++index)
            names += nameOf(index) + (diagram.nodes[index].holdsCause ? "!" : "");
        return names.join(' ');
    }

    /// Returns the edges as "a>b", or as "a=b" on the lit path, each with its casts in brackets.
    QString edges() const
    {
        QStringList names;
        for (const DiagramEdge& edge : diagram.edges) {
            names += nameOf(edge.from) + (edge.isOnPath ? '=' : '>') + nameOf(edge.to);
            for (const EdgeCast& cast : castsAlong(edge, flow, resolution))
                names.last() += QString::fromStdString('[' + std::string(dtypeName(cast.dtype)) + ']');
        }
        return names.join(' ');
    }

    /// Returns the Headroom of each edge, or "-" where it has none.
    QString headrooms() const
    {
        QStringList texts;
        for (const DiagramEdge& edge : diagram.edges)
            texts += edge.figures.headroom ? QString::fromStdString(headroomText(*edge.figures.headroom)) : "-";
        return texts.join(' ');
    }

    const ModelFlow& flow;
    Resolution resolution;
    Diagram diagram;
};

Plan halfExcept(const std::vector<std::string>& matches)
{
    Plan plan = Plan::uniform(DType::Fp16);
    for (const std::string& match : matches)
        plan.append({{match, DType::Fp32}});
    return plan;
}

Diagram diagramWith(std::size_t nodeCount, const std::set<std::pair<std::size_t, std::size_t>>& edges)
{
    Diagram diagram{.nodes = std::vector<DiagramNode>(nodeCount)};
    for (const auto& [from, to] : edges)
        diagram.edges.push_back({from, to});
    return diagram;
}

bool anyOverlap(const std::vector<DiagramBox>& boxes)
{
    const auto rectOf = [](const DiagramBox& box) { return QRectF(box.left, box.top, box.width, box.height); };
    for (std::size_t one = 0; one < boxes.size(); ++one) {
        for (std::size_t other = 0; other < one; ++other) {
            if (rectOf(boxes[one]).intersects(rectOf(boxes[other])))
                return true;
        }
    }
    return false;
}

} // namespace

class DiagramTest : public QObject
{
    Q_OBJECT

private slots:
    void aLevelShowsCallsOwnOperationsInputsAndOutputs()
    {
        SketchedModel model;
        const ModelFlow flow = encoderModel(model, {1, 1, 1});
        QCOMPARE(Level(flow, "").edges(), "x>encoder encoder>head head>logits"); // nothing reads the mask
        QCOMPARE(Level(flow, "encoder").edges(), "x>0+1+2 0+1+2>norm norm>output");
        QCOMPARE(Level(flow, "encoder.block.1").edges(), "input>fc input>add fc>add add>output");
    }

    void containersCostNoLevel()
    {
        SketchedModel model;
        const ModelFlow flow = model.finish([&](const Values& inputs) {
            const ValueId x = model.call("stage", "Sequential", {inputs[0]}, [&](const Values& inner) {
                return model.block("stage.1", {model.block("stage.0", inner)});
            });
            return model.call("down", "Sequential", {x},
                              [&](const Values& inner) { return model.leaf("down.1", {model.leaf("down.0", inner)}); });
        });
        const auto at = [&](const char* path) { return flow.tree().findModule(path).value(); };
        QCOMPARE(Level(flow, "").nodes(), "x 0+1 down logits");
        QVERIFY(!flow.hasLevel(at("stage")) && flow.hasLevel(at("down")) && !flow.hasLevel(at("down.0")));
        QCOMPARE(flow.levelsDownTo(at("stage.1")), Values({ModuleTree::kRoot, at("stage.1")}));
        QCOMPARE(flow.levelAbove(at("stage.1.fc")), at("stage.1"));
        // A container that is called has a boundary all the same.
        QCOMPARE(Level(flow, "", halfExcept({"own:stage", "stage.1"})).edges(),
                 "x>0[fp16][fp32][fp16] 0>1[fp32] 1>down[fp16] down>logits");
    }

    void operationsAreGroupedAndOnlyThoseOnTheWayShow()
    {
        SketchedModel model;
        const ModelFlow flow = model.finish([&](const Values& inputs) {
            const ValueId query = model.apply("transpose", {model.leaf("query", {inputs[0]})});
            model.apply("any", {model.apply("isinf", {query})});
            const ValueId scaled = model.apply("mul", {query, model.apply("arange", {})});
            const ValueId result = model.leaf("out", {model.apply("softmax", {scaled, inputs[1]})});
            model.apply("copy_", {model.apply("slice", {result}), model.leaf("patch", {inputs[0]})});
            return result;
        });
        QCOMPARE(Level(flow, "").edges(), "x>query query>mul+softmax mask>mul+softmax mul+softmax>out x>patch "
                                          "out>copy_ patch>copy_ copy_>logits");
    }

    void aValueThatBypassesTheArgumentsHasItsEdge()
    {
        SketchedModel model;
        const ModelFlow flow = model.finish([&](const Values& inputs) {
            ValueId kept = 0;
            const ValueId x = model.call("first", "Keeper", {inputs[0]}, [&](const Values& inner) {
                return model.apply("relu", {kept = model.apply("exp", inner)});
            });
            return model.call("last", "User", {model.leaf("middle", {x})}, [&](const Values& inner) {
                return model.apply("add", {inner[0], kept});
            });
        });
        QCOMPARE(Level(flow, "").edges(), "x>first first>middle middle>last first>last last>logits");
    }

    void aFoldHidesNoBlockThatDiffers()
    {
        SketchedModel model;
        const ModelFlow flow = encoderModel(model, std::vector<double>(6, 1));
        QCOMPARE(Level(flow, "encoder", halfExcept({"encoder.block.2.fc"})).nodes(), "x 0+1 2 3+4+5 norm output");
        const Level unfolded(flow, "encoder", halfExcept({"encoder.block.2"}), {},
                             {flow.tree().findModule("encoder.block.4").value()});
        QCOMPARE(unfolded.nodes(), "x 0+1 2 3 4 5 norm output");
        QCOMPARE(unfolded.diagram.foldable.size(), 5U);
    }

    void theOverflowingPathIsLitAndThenShowsBetweenCasts()
    {
        SketchedModel model;
        const ModelFlow flow = encoderModel(model, {10, 20, 4e4, 9e4, 1e5, 2e5});
        const Plan half = Plan::uniform(DType::Fp16);
        const RunMarks broken(flow, model.run(half));
        QCOMPARE(broken.path(), RunMarks::Path::Overflows);
        QCOMPARE(flow.tree().modules()[broken.causeLevel()].path, "encoder");
        const Level before(flow, "encoder", half, broken);
        QCOMPARE(before.nodes(), "x 0+1 2 3! 4+5 norm output");
        QCOMPARE(before.edges(), "x>0+1 0+1>2 2=3 3=4+5 4+5=norm norm>output");
        QCOMPARE(before.diagram.nodes[1].figures.headroom, 65504.0 / 20);
        QCOMPARE(Level(flow, "encoder.block.3", half, broken).nodes(), "input fc add! output");

        const Plan fixed = halfExcept({"own:encoder", "encoder.block.[2-5]", "encoder.norm"});
        const RunMarks held(flow, model.run(fixed));
        QCOMPARE(held.path(), RunMarks::Path::Held);
        QVERIFY(!held.cause());
        QCOMPARE(Level(flow, "encoder", fixed, held).edges(),
                 "x>0+1[fp32][fp16] 0+1>2[fp32] 2=3+4+5 3+4+5=norm norm>output[fp16]");
        QCOMPARE(RunMarks(flow, model.run({})).path(), RunMarks::Path::None);
    }

    void anEdgeHasTheHeadroomOfItsOwnValues()
    {
        SketchedModel model;
        const ModelFlow flow = model.finish([&](const Values& inputs) {
            const ValueId large = model.call("block", "Block", {inputs[0]}, [&](const Values& inner) {
                return model.apply("add", {inner[0], model.leaf("block.fc", inner, 4e4)}, 9e4);
            });
            return model.leaf("head", {model.apply("flatten", {model.leaf("norm", {large}, 3e4)}, 3e4)}, 100);
        });
        const Plan fixed = halfExcept({"own:", "own:block", "norm"});
        const Level held(flow, "", fixed, RunMarks(flow, model.run(fixed)));
        QCOMPARE(held.edges(), "x>block block=norm norm>head[fp16] head>logits[fp32]");
        QCOMPARE(held.headrooms(), "- ample 2.2× ample");
        QCOMPARE(held.diagram.nodes[1].figures.headroom, 65504 / 4e4);

        const Plan half = Plan::uniform(DType::Fp16);
        QCOMPARE(Level(flow, "", half, RunMarks(flow, model.run(half))).headrooms(), "65504× none 2.2× 655×");
        const Plan castBack = halfExcept({"block"});
        QCOMPARE(Level(flow, "", castBack, RunMarks(flow, model.run(castBack))).headrooms(), "65504× none 2.2× 655×");
    }

    void anEdgeOfSeveralValuesShowsTheOneWithLeastHeadroom()
    {
        SketchedModel model;
        const ModelFlow flow = model.finish([&](const Values& inputs) {
            ValueId kept = 0;
            const ValueId small = model.call("first", "Keeper", {inputs[0]}, [&](const Values& inner) {
                return model.apply("tanh", {kept = model.apply("exp", inner, 1000)});
            });
            return model.leaf("last", {small, kept});
        });
        const Plan half = Plan::uniform(DType::Fp16);
        QCOMPARE(Level(flow, "", half, RunMarks(flow, model.run(half))).headrooms(), "65504× 66× 65504×");
    }

    void anInputThatOverflowsLightsItsPath()
    {
        SketchedModel model;
        model.batch = {{"small", {DType::Fp32}}, {"raw", {DType::Fp32}}};
        model.inputPeaks = {1, 1e6};
        const ModelFlow flow = model.finish([&](const Values& inputs) {
            const ValueId hidden = model.leaf("norm", {model.apply("flatten", {inputs[1]}, 1e6)});
            return model.leaf("head", {hidden, inputs[0]});
        });
        const Plan half = Plan::uniform(DType::Fp16);
        const RunMarks marks(flow, model.run(half));
        QCOMPARE(marks.narrowDType(), DType::Fp16);
        const Level level(flow, "", half, marks);
        QCOMPARE(level.edges(), "raw=norm[fp16] norm>head small>head[fp16] head>logits");
        QCOMPARE(level.nodes(), "small raw! norm head logits");
        QCOMPARE(level.headrooms(), "none 65504× - 65504×");
    }

    void anInputThatOverflowsDeeperInIsLitFromItsStart()
    {
        SketchedModel model;
        model.inputPeaks[0] = 1e6;
        const ModelFlow flow = encoderModel(model, {1});
        const Plan plan = halfExcept({"own:", "own:encoder"});
        const RunMarks marks(flow, model.run(plan));
        QCOMPARE(Level(flow, "", plan, marks).edges(), "x=encoder encoder>head[fp16] head>logits[fp32]");
        QCOMPARE(Level(flow, "encoder", plan, marks).edges(), "x=0[fp16] 0>norm[fp32][fp16] norm>output[fp32]");
    }

    void aHarmlessOverflowHidesNoRealOne()
    {
        SketchedModel model;
        const ModelFlow flow = model.finish([&](const Values& inputs) {
            const auto attend = [&](const std::string& path, ValueId x, double peak) {
                return model.call(path, "Attention", {x}, [&](const Values& inner) {
                    const ValueId scores = model.apply("mul", {model.apply("matmul", inner, peak)}, peak / 2);
                    return model.apply("softmax", {model.apply("add", {scores}, 3e38)});
                });
            };
            return attend("second", attend("first", inputs[0], 10), 1e5);
        });
        const Plan half = Plan::uniform(DType::Fp16);
        RunReport report = model.run(half);
        const Finding real = report.findings.at(1);
        report.findings.resize(1);
        report.findings[0].severity = Severity::Note;
        report.findings[0].alsoIn = {"second"};
        QCOMPARE(RunMarks(flow, report).path(), RunMarks::Path::None);

        report.findings.push_back(real);
        const RunMarks marks(flow, report);
        QCOMPARE(Level(flow, "second", half, marks).edges(),
                 "input>matmul matmul=mul mul=add add>softmax softmax>output");
        QVERIFY(!Level(flow, "first", half, marks).edges().contains('='));
    }

    void castsAreThoseOfTheValueThatCrosses()
    {
        const auto edgesUnder = [](const Plan& plan, DType stored, std::optional<DType> converted) {
            SketchedModel model;
            model.batch[0].data.dtype = stored;
            const ModelFlow flow = model.finish([&](const Values& inputs) {
                return model.leaf(
                    "fc", {converted ? model.convert(inputs[0], *converted) : model.apply("flatten", {inputs[0]})});
            });
            return Level(flow, "", plan).edges().section(' ', 0, 0);
        };
        const Plan half = Plan::uniform(DType::Fp16);
        QCOMPARE(edgesUnder(half, DType::UInt8, DType::Fp32), "x>fc");
        QCOMPARE(edgesUnder(halfExcept({"fc"}), DType::UInt8, DType::Fp32), "x>fc[fp32]");
        QCOMPARE(edgesUnder(halfExcept({"fc"}), DType::Fp32, DType::Int64), "x>fc[fp16]");
        QCOMPARE(edgesUnder(half, DType::Fp32, {}), "x>fc[fp16]");
        QCOMPARE(edgesUnder(halfExcept({"input:x"}), DType::Fp32, {}), "x>fc");
        QCOMPARE(edgesUnder(Plan::uniform(DType::Fp32), DType::Fp32, {}), "x>fc");
    }

    void aStackHoldsEachBlockOnceOrASingleBlock()
    {
        const auto nodesFor = [](const std::vector<int>& order) {
            SketchedModel model;
            const ModelFlow flow = model.finish([&](const Values& inputs) {
                ValueId x = inputs[0];
                for (const int block : order)
                    x = model.block("blocks." + std::to_string(block), {x});
                return x;
            });
            return Level(flow, "").nodes().section(' ', 1, -2);
        };
        QCOMPARE(nodesFor({0, 1, 2, 0, 1, 2}), "0+1+2 0+1+2");
        QCOMPARE(nodesFor({0, 1, 0}), "0+1 0");
        QCOMPARE(nodesFor({0, 0, 1, 1}), "0+0 1+1");
        QCOMPARE(nodesFor({0, 1, 2, 2, 1, 0}), "0+1+2 2+1+0");
        QCOMPARE(nodesFor({2, 0, 1}), "2 0+1");
    }

    void aStackHasTheFiguresOfTheOperationsBetweenItsBlocks()
    {
        SketchedModel model;
        const ModelFlow flow = model.finish([&](const Values& inputs) {
            ValueId x = inputs[0];
            for (int block = 0; block < 3; ++block)
                x = model.apply("add", {x, model.block("blocks." + std::to_string(block), {x})}, block == 0 ? 6e4 : 1);
            return x;
        });
        const Plan half = Plan::uniform(DType::Fp16);
        const Level level(flow, "", half, RunMarks(flow, model.run(half)));
        QCOMPARE(level.nodes(), "x 0+1+2 add logits");
        QCOMPARE(level.diagram.nodes[1].figures.headroom, 65504 / 6e4);
    }

    void aModuleThatRunsOftenShowsTheCallWithTheCause()
    {
        SketchedModel model;
        const ModelFlow flow = model.finish([&](const Values& inputs) {
            ValueId x = inputs[0];
            for (const double peak : {10.0, 20.0, 4e4, 9e4, 30.0})
                x = model.block("cell", {x}, peak);
            return x;
        });
        const Plan half = Plan::uniform(DType::Fp16);
        const RunMarks broken(flow, model.run(half));
        const Level inside(flow, "cell", half, broken);
        QCOMPARE(inside.nodes(), "input fc add! output");
        QCOMPARE(inside.diagram.call, 3U);
        const Level outside(flow, "", half, broken);
        QCOMPARE(outside.nodes(), "x cell+cell cell cell! cell logits");
        QCOMPARE(outside.diagram.nodes[1].figures.headroom, 65504.0 / 20);
        QCOMPARE(outside.diagram.nodes[3].figures.headroom, 0.0);

        QCOMPARE(Level(flow, "cell").diagram.call, 0U);

        RunReport report = model.run({});
        report.findings = {{FindingKind::Nan, Severity::Error, "cell", "aten.add.default", 1, "model.py:add"}};
        report.operations.back().nans = 1;
        QCOMPARE(Level(flow, "cell", {}, RunMarks(flow, report)).diagram.call, 4U);

        report = model.run({});
        report.autocast = DType::Fp16;
        QCOMPARE(Level(flow, "cell", {}, RunMarks(flow, report)).diagram.call, 2U); // the first on the path
    }

    void aSharedModuleShowsItsCauseWithTheCallerThatHasIt()
    {
        SketchedModel model;
        const ModelFlow flow = model.finish([&](const Values& inputs) {
            const auto tower = [&](const std::string& path, ValueId x, double peak) {
                return model.call(path, "Tower", {x}, [&](const Values& inner) {
                    return model.apply("tanh", {model.leaf("shared", inner, peak)});
                });
            };
            return tower("right", tower("left", inputs[0], 1), 9e4);
        });
        const RunMarks marks(flow, model.run(Plan::uniform(DType::Fp16)));
        QCOMPARE(flow.tree().modules()[marks.causeLevel()].path, "right");
    }

    void aResultThatWasNotMeasuredTakesNoOtherCallsFigures()
    {
        SketchedModel model;
        const ModelFlow flow = model.finish([&](const Values& inputs) {
            ValueId x = inputs[0];
            for (const double peak : {SketchedModel::kUnmeasured, 100.0, 9e4, SketchedModel::kUnmeasured})
                x = model.apply("mul", {x}, peak);
            return x;
        });
        const Plan half = Plan::uniform(DType::Fp16);
        const Level level(flow, "", half, RunMarks(flow, model.run(half)));
        QCOMPARE(level.nodes(), "x mul mul mul! mul logits");
        QCOMPARE(level.headrooms(), "65504× - 655× none -");
    }

    void anAttentionMaskLightsNothing()
    {
        SketchedModel model;
        const ModelFlow flow = encoderModel(model, {1, 3e38, 1e9});
        QCOMPARE(RunMarks(flow, model.run(halfExcept({"encoder"}))).path(), RunMarks::Path::None);
    }

    void withoutATraceModulesFollowTheRunAndHaveNoEdges()
    {
        SketchedModel model;
        const ModelFlow traced = encoderModel(model, {1, 1, 9e4});
        const ModelFlow flow(std::make_shared<const ModuleTree>(traced.tree()));
        RunReport report = model.run(Plan::uniform(DType::Fp16));
        report.modules[flow.tree().findModule("encoder.norm").value()].order = 0;
        report.modules[flow.tree().findModule("encoder.block.0.fc").value()].order = 1;
        QCOMPARE(Level(flow, "encoder").nodes(), "0+1+2 norm");
        const Level level(flow, "encoder", {}, RunMarks(flow, report));
        QCOMPARE(level.nodes(), "norm 0+1 2!");
        QCOMPARE(level.edges(), "");
    }

    void anyLayoutRunsLeftToRightWithoutOverlap()
    {
        std::mt19937 random(7);
        for (int round = 0; round < 40; ++round) {
            const std::size_t count = 2 + random() % 30;
            std::set<std::pair<std::size_t, std::size_t>> edges;
            std::vector<DiagramBox> sizes;
            for (std::size_t node = 0; node < count; ++node) {
                sizes.push_back({0, 0, 40.0 + random() % 100, 20.0 + random() % 60});
                for (std::size_t edge = random() % 3; node > 0 && edge < 3; ++edge)
                    edges.emplace(edge == 2 && round % 2 == 0 ? node - 1 : random() % node, node);
            }
            const Diagram diagram = diagramWith(count, edges);
            const DiagramLayout layout = layOut(diagram, sizes, {.width = 900});
            QCOMPARE(layout.form, DiagramLayout::Form::Flow);
            QVERIFY(!anyOverlap(layout.boxes));
            for (std::size_t index = 0; index < diagram.edges.size(); ++index) {
                const DiagramPoint from = layout.boxes[diagram.edges[index].from].outlet();
                const DiagramPoint to = layout.boxes[diagram.edges[index].to].inlet();
                const DiagramCurve& curve = layout.curves[index];
                QVERIFY(from.x < to.x);
                QCOMPARE(curve.size() % 3, 1U);
                QVERIFY(curve.front().x == from.x || curve.back().x == to.x);
            }
        }
    }

    void eachFigureThatLeavesANodeHasOneLabelClearOfTheRest()
    {
        Diagram diagram = diagramWith(4, {{0, 1}, {0, 2}, {0, 3}, {1, 2}, {2, 3}});
        for (std::size_t edge = 0; const double headroom : {10, 10, 500, 20})
            diagram.edges[edge++].figures.headroom = headroom;
        const DiagramLayout layout = layOut(diagram, std::vector(4, DiagramBox{0, 0, 80, 50}), {.width = 900});
        std::vector<DiagramBox> boxes = layout.boxes;
        Values labelled;
        for (const auto& [edge, box] : layout.labels) {
            labelled.push_back(edge);
            boxes.push_back(box);
        }
        QCOMPARE(labelled, Values({0, 2, 3}));
        QVERIFY(!anyOverlap(boxes));
    }

    void aFallingEdgeLeavesRoomForTheNameOfItsCast()
    {
        Diagram diagram = diagramWith(3, {{0, 2}, {1, 2}});
        for (DiagramEdge& edge : diagram.edges)
            edge.figures.headroom = 10;
        const DiagramLayout layout = layOut(diagram, std::vector(3, DiagramBox{0, 0, 80, 50}), {.width = 900});
        for (const std::size_t edge : {0, 1})
            QVERIFY(layout.labels.at(edge).top + layout.labels.at(edge).height < layout.boxes[edge].outlet().y);
    }

    void theLongEdgesOfOneNodeShareALine()
    {
        std::set<std::pair<std::size_t, std::size_t>> edges;
        for (std::size_t node = 1; node <= 200; ++node)
            edges.insert({{node - 1, node}, {0, node}});
        const DiagramLayout layout =
            layOut(diagramWith(201, edges), std::vector(201, DiagramBox{0, 0, 80, 50}), {.width = 900});
        QCOMPARE(layout.form, DiagramLayout::Form::Flow);
        const auto isLong = [](const DiagramCurve& curve) { return curve.back().x - curve.front().x > 2 * kColumnGap; };
        QCOMPARE(std::ranges::count_if(layout.curves, isLong), 1);
    }

    void aLongChainBreaksIntoLinesIfItThenFits()
    {
        std::set<std::pair<std::size_t, std::size_t>> edges{{4, 8}};
        for (std::size_t node = 1; node < 16; ++node)
            edges.emplace(node - 1, node);
        const auto boxesIn = [&](double height) {
            return layOut(diagramWith(16, edges), std::vector(16, DiagramBox{0, 0, 80, 50}), {0, 0, 900, height}).boxes;
        };
        const std::vector<DiagramBox> boxes = boxesIn(500);
        QVERIFY(!anyOverlap(boxes));
        QVERIFY(std::ranges::all_of(boxes, [](const DiagramBox& box) { return box.outlet().x <= 900; }));
        QVERIFY(std::ranges::is_sorted(boxes.begin() + 4, boxes.begin() + 9, {}, &DiagramBox::left)); // under the skip
        QVERIFY(boxesIn(100).back().left > 900);
    }

    void aLevelPastTheLimitStandsInRows()
    {
        const std::size_t count = DiagramLayout::kMostConnectedNodes + 1;
        const DiagramLayout layout =
            layOut(diagramWith(count, {{0, 1}}), std::vector(count, DiagramBox{0, 0, 80, 50}), {.width = 900});
        QCOMPARE(layout.form, DiagramLayout::Form::TooLarge);
        QVERIFY(layout.curves.empty() && !anyOverlap(layout.boxes));
        QVERIFY(std::ranges::all_of(layout.boxes, [](const DiagramBox& box) { return box.outlet().x <= 900; }));
    }
};

QTEST_APPLESS_MAIN(DiagramTest)
#include "DiagramTest.moc"
