#include "app/sources/Project.h"
#include "core/base/JsonFields.h"
#include "tests/support/Fixtures.h"

#include <random>

using namespace halfwise;
using namespace halfwise::test;

class SourcesTest : public QObject
{
    Q_OBJECT

private slots:
    void sourcesAreToldFromFiles()
    {
        for (const char* source : {"timm:resnet18.a1_in1k", "google/flan-t5-small", "gpt2", "code/model.py:build"})
            QVERIFY2(isSource(source), source);
        for (const char* file : {"typo.pt2", "no/model.safetensors", "./missing", "/no/such", "a/b/c", "two words"})
            QVERIFY2(!isSource(file), file);
    }

    void aCommandForTheServerKeepsNamesAsText()
    {
        QCOMPARE(Model{"/data/model.pt2"}.shellArguments(), "/data/model.pt2");
        const CaptureRequest request{
            .source = "/my code/a.py:build", .weights = "it's $x.pt", .train = true, .trustRemoteCode = true};
        QCOMPARE(request.shellArguments(), R"('/my code/a.py:build' --weights 'it'\''s $x.pt' --trust-remote-code)");
    }

    void releasedProjectsKeepEverySetting()
    {
        const std::filesystem::path folder = RELEASED;
        for (const char* name : {"project.halfwise", "project-remote.halfwise"}) {
            // Saving again may add the keys of newer options, and must change nothing else.
            const Json released = Json::parse(std::ifstream(folder / name));
            for (const Json& change : Json::diff(released, Json(Project::load(folder / name).toJson(folder))))
                QVERIFY2(change.at("op") == "add", change.dump().c_str());
        }
    }

    /// Fails for a row that is added to an option table and that a project's file does not take.
    void everyOptionSurvivesAProjectFile()
    {
        const Scratch scratch;
        std::mt19937 random(18);
        const auto fill = [&](const auto& table, auto& values) {
            for (const auto& option : table) {
                const std::vector<std::string> choices = option.choices();
                if (option.flag)
                    values.*option.flag = random() % 2 == 0;
                else
                    option.set(values,
                               choices.empty() ? std::to_string(random() % 1000) : choices[random() % choices.size()]);
            }
        };
        for (int round = 0; round < 20; ++round) {
            Project saved;
            fill(kSourceOptions, saved.model);
            fill(kSettingOptions, saved.settings);
            saved.save(scratch.path("work.halfwise"));
            const Project loaded = Project::load(scratch.path("work.halfwise"));
            QVERIFY(loaded.model == saved.model && loaded.settings == saved.settings);
        }
    }

    void aProjectNeedsOnlyItsSource()
    {
        const auto read = [](const std::string& keys) {
            return Project::fromJson(
                Json::parse(R"({"halfwise_project": 1, "halfwise_plan": 1, "rules": [], )" + keys + '}'), "p");
        };
        const Project least = read(R"("model": {"source": "gpt2"})");
        QVERIFY(least.runs && least.model == CaptureRequest{"gpt2"} && least.settings == RunSettings());
        VERIFY_CONTAINS(refusal([&] { read(R"("model": {"source": "a", "weight": "b"})"); }), R"(one is "weights")");
        VERIFY_CONTAINS(refusal([&] { read(R"("model": {})"); }), "names no model");
        VERIFY_CONTAINS(refusal([&] { read(R"("model": {"source": "gpt2"}, "exact": "yes")"); }), "damaged");
        VERIFY_CONTAINS(refusal([&] { read(R"("model": {"source": "gpt2"}, "reference": "fp7")"); }), "fp7");
    }
};

QTEST_APPLESS_MAIN(SourcesTest)
#include "SourcesTest.moc"
