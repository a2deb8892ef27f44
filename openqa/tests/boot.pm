# The image boots as it ships, and gives each PF a pool.
use Mojo::Base 'FastIOV::Test', -signatures;
use FastIOV::Machine 'vf_count';
use testapi;

sub duration_of ($self, $unit) {
    my %at = $self->output_of("systemctl show $unit") =~ /^ExecMain(Start|Exit)TimestampMonotonic=(\d+)/gmx;
    return ($at{Exit} - $at{Start}) / 1e6;
}

sub run ($self, @) {
    my $began = time;
    select_console('root');
    $self->log_in;
    $self->expect_running;
    my $ready = time;
    record_info('check', $self->output_of('fastiovctl check'));
    my $status = $self->json_of('fastiovctl status --json');
    $self->expect_equal('free VFs', $status->{vfs}{free}, vf_count());
    $self->expect_equal('Secure Boot', $status->{secure_boot}, get_var('SECURE_BOOT', 0));
    $self->keep(figures => {boot_s => $ready - $began, pools_s => $self->duration_of('fastiov-pools')});
    return;
}

1;
