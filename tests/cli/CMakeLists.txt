cudaguard_unit_tests(cli cudaguard_cli)

cudaguard_program(triage_subject triage/subject.cu)
cudaguard_program(triage_subject_without_ptx triage/subject.cu)
if(TARGET triage_subject)
  cudaguard_omit_ptx(triage_subject_without_ptx)
endif()
