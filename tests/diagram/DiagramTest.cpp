// The levels of a model's graph and their layout, on traces that are built by hand.

#include "core/diagram/DiagramLayout.h"
#include "core/graph/Program.h"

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

    SketchedModel() : m_trace(m_graph->traces.emplace_back()) { m_checkpoint->hasGraph = true; }

    /// Records a call of the module with that path, in the call that is under way.
    ValueId call(const std::string& path, const std::string& type, Values arguments, const Body& body)
    {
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

    ValueId leaf(const std::string& path, const Values& arguments)
    {
        return call(path, "Linear", arguments, [&](const Values& inner) { return apply("linear", inner); });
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
        m_graph->tree = std::make_shared<ModuleTree>(m_checkpoint);
        m_graph->forms = {{}};
        m_graph->batches = {{0, {{"x", {DType::Fp32}}, {"mask", {DType::Bool}}}}};
        return ModelFlow(m_graph);
    }

    /// Returns a report in which each result that its module's dtype cannot hold is an overflow.
    RunReport run(const Plan& plan) const
    {
        const Resolution resolution = resolve(plan, *m_graph->tree);
        RunReport report;
        for (const Module& module : m_graph->tree->modules())
            report.modules.push_back({module.path, module.type, resolution.dtypeOf(report.modules.size())});
        for (std::size_t index = 0; index < m_peaks.size(); ++index) {
            const Operation& operation = m_trace.operations[index];
            ModuleReport& module = report.modules[m_trace.calls[m_trace.values[operation.results[0]].call].module];
            const double limit = limitsOf(module.dtype).largest;
            const bool overflows = m_peaks[index] > limit;
            report.operations.push_back({.module = module.path,
                                         .op = operation.target,
                                         .source = operation.source,
                                         .dtype = module.dtype,
                                         .absMax = overflows ? 1 : m_peaks[index],
                                         .referenceAbsMax = m_peaks[index],
                                         .overflow = overflows ? 1U : 0U});
            module.order = module.order.value_or(index);
            module.headroom = std::min(module.headroom.value_or(HUGE_VAL), overflows ? 0 : limit / m_peaks[index]);
            if (overflows)
                report.findings.push_back({.module = module.path, .op = operation.target, .source = operation.source});
        }
        return report;
    }

private:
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
