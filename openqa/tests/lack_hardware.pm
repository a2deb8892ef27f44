# With no virtualisation, IOMMU, SR-IOV NIC or TPM, the node boots and can be reached, and names each firmware setting.
use Mojo::Base 'FastIOV::Test', -signatures;
use FastIOV::Machine 'node_toml';
use testapi;

sub run ($self, @) {
    select_console('root');
    $self->log_in;
    $self->expect_running;
    $self->make_peer;
    $self->apply_config(node_toml() . $self->management);
    $self->expect_reachable;

    # The port logged in before there was anything to show.
    $self->output_of('until test -e /run/issue.d/50-fastiov.issue; do sleep 1; done; systemctl restart serial-getty@ttyS0');
    for my $setting ('"SVM Mode"', '"AMD-Vi (IOMMU)"', '"SR-IOV"') {
        $self->expect_refusal(q{}, 'fastiovctl check', $setting);
        $self->await_on_serial_port($setting);
    }
    $self->expect_refusal(q{}, 'fastiovctl install --encrypt target0', 'needs a TPM 2.0');
    return;
}

1;
