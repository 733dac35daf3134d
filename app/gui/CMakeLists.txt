halfwise_library(gui
    SOURCES Banner.cpp CastTable.cpp CountPlot.cpp Document.cpp ErrorsPanel.cpp ExponentPlot.cpp ExportDialog.cpp
            FindingsList.cpp FindingsModel.cpp FindingsPanel.cpp GainsPanel.cpp Item.cpp JobRunner.cpp Lane.cpp
            LaneModel.cpp LossPlot.cpp MainWindow.cpp ModulePlot.cpp ModuleTable.cpp ModuleTreeModel.cpp
            ModuleTreeView.cpp MoveActions.cpp Pages.cpp Plot.cpp RangePlot.cpp ResultsPanel.cpp RunSettings.cpp
            StatusBar.cpp Style.cpp WeightScan.cpp WeightTable.cpp WeightTableModel.cpp WeightsPanel.cpp Workflow.cpp
            WorkflowEngine.cpp WorkflowExports.cpp WorkflowOpening.cpp WorkflowSearch.cpp
            remote/EngineButton.cpp remote/EngineDialog.cpp
            search/GoalBar.cpp search/SearchPanel.cpp search/TradeOffPlot.cpp
            sources/AttachDialog.cpp sources/AttachForm.cpp sources/PathField.cpp sources/PythonPicker.cpp
            sources/SourceDialog.cpp sources/SourceDialogs.cpp
            training/CurvePlot.cpp training/GradientsPanel.cpp training/GradientTableModel.cpp training/RecipeBar.cpp
            training/StepPanel.cpp training/TrainingJob.cpp training/TrainingPanel.cpp training/TrialList.cpp
            training/TrialListModel.cpp training/Trials.cpp
    PUBLIC halfwise::client Qt6::Widgets QCustomPlotQt6::QCustomPlotQt6)
set_target_properties(halfwise_gui PROPERTIES AUTOMOC ON)

add_executable(halfwise-gui main.cpp)
target_link_libraries(halfwise-gui PRIVATE halfwise::gui)

add_executable(halfwise-askpass remote/askpass.cpp)
target_link_libraries(halfwise-askpass PRIVATE halfwise_options Qt6::Widgets)
add_dependencies(halfwise-gui halfwise-askpass)
