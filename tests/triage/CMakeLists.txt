cudaguard_unit_tests(triage cudaguard_cli)

cudaguard_program(triage_subject subject.cu)
cudaguard_program(triage_subject_without_ptx subject.cu)
if(TARGET triage_subject)
  cudaguard_omit_ptx(triage_subject_without_ptx)
endif()
