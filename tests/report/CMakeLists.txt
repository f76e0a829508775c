cudaguard_unit_tests(report cudaguard_cli)
cudaguard_program(report_steps steps/report_steps.cc LIBRARIES cuda)
