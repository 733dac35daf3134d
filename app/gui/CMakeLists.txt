halfwise_library(gui
    SOURCES AutoRun.cpp Banner.cpp Document.cpp Item.cpp JobRunner.cpp Layout.cpp MainWindow.cpp Menus.cpp Pages.cpp
            Prompts.cpp RunSettings.cpp StatusBar.cpp Style.cpp Theme.cpp Workflow.cpp WorkflowEngine.cpp
            WorkflowExports.cpp WorkflowOpening.cpp WorkflowProjects.cpp WorkflowSearch.cpp
            exports/ExportDialog.cpp exports/ExportKinds.cpp
            plans/CompareModel.cpp plans/ComparePanel.cpp plans/GainsPanel.cpp plans/PlanShelf.cpp plans/RulesModel.cpp
            plans/RulesPanel.cpp
            plots/CountPlot.cpp plots/ExponentPlot.cpp plots/HeatMap.cpp plots/LossPlot.cpp plots/ModulePlot.cpp
            plots/Plot.cpp plots/PlotFiles.cpp plots/RangePlot.cpp
            projects/Recents.cpp projects/Recovery.cpp projects/WelcomePage.cpp
            remote/EngineButton.cpp remote/EngineDialog.cpp
            results/ErrorsPanel.cpp results/FindingsList.cpp results/FindingsModel.cpp results/FindingsPanel.cpp
            results/ModuleTable.cpp results/OperationsModel.cpp results/OperationsPanel.cpp results/ResultsPanel.cpp
            results/Veil.cpp
            search/GoalBar.cpp search/SearchPanel.cpp search/TradeOffPlot.cpp
            sources/AttachDialog.cpp sources/AttachForm.cpp sources/CacheDialog.cpp sources/PathField.cpp
            sources/PythonPicker.cpp sources/SourceDialog.cpp sources/SourceDialogs.cpp
            training/CurvePlot.cpp training/GradientTableModel.cpp training/GradientsPanel.cpp training/RecipeBar.cpp
            training/StepPanel.cpp training/TrainingJob.cpp training/TrainingPanel.cpp training/TrialList.cpp
            training/TrialListModel.cpp training/Trials.cpp
            tree/Lane.cpp tree/LaneModel.cpp tree/ModuleTreeModel.cpp tree/ModuleTreeView.cpp tree/MoveActions.cpp
            tree/TreeCells.cpp tree/TreeDelegates.cpp tree/TreeFigures.cpp tree/TreeFilter.cpp tree/TreePanel.cpp
            tree/TreeRows.cpp
            weights/CastTable.cpp weights/WeightScan.cpp weights/WeightTable.cpp weights/WeightTableModel.cpp
            weights/WeightsPanel.cpp
    PUBLIC halfwise::client Qt6::Widgets QCustomPlotQt6::QCustomPlotQt6)
set_target_properties(halfwise_gui PROPERTIES AUTOMOC ON UNITY_BUILD_BATCH_SIZE 22)

add_executable(halfwise-gui main.cpp)
target_link_libraries(halfwise-gui PRIVATE halfwise::gui)

add_executable(halfwise-askpass remote/askpass.cpp)
target_link_libraries(halfwise-askpass PRIVATE halfwise_options Qt6::Widgets)
add_dependencies(halfwise-gui halfwise-askpass)
